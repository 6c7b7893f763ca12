package topology

import (
	"strings"
	"unicode"
)

// Board is what tells a host's mainboard from those of like hosts. No plan depends on it.
type Board struct {
	// Product is the system's name, and BIOS its firmware's version. They are empty when unknown.
	Product, BIOS string
	// Memory holds the usable bytes of each of Node.NUMA. It is nil when unknown.
	Memory []uint64
}

// FirmwareText makes a name that the firmware gives fit to print and to keep.
func FirmwareText(text string) string {
	const longest = 128
	words := strings.FieldsFunc(strings.ToValidUTF8(text[:min(len(text), longest)], ""), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return strings.Join(words, " ")
}
