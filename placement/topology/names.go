package topology

import (
	"strings"
	"unicode"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// The longest names: DNS's for a host, and the kernel's for an RDMA device.
const (
	MaxHostNameLength   = 253
	maxDeviceNameLength = 63
)

// ValidateHostName refuses a name that could mean something else in a shell
// line, an appfile, a file name or Slurm's export lines.
func ValidateHostName(name string) error { return validateName("host", name, MaxHostNameLength) }

// ValidateDeviceName does the same for an RDMA device or a network interface.
// The name has no port number.
func ValidateDeviceName(name string) error { return validateName("device", name, maxDeviceNameLength) }

func validateName(of, name string, limit int) error {
	switch {
	case name == "":
		return fault.Invalid.Errorf("a %s name is empty; give one", of)
	case len(name) > limit:
		return fault.Invalid.Errorf("the %s name %.30q... is longer than the limit of %d characters; use a shorter one", of, name, limit)
	case name[0] == '-' || name[0] == '.' || strings.ContainsFunc(name, unsafeInName):
		return fault.Invalid.Errorf("%q is not a valid %s name; use ASCII letters, digits and '_', and after the first character also '-' and '.'", name, of)
	}
	return nil
}

func unsafeInName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-' && r != '.'
}

// Label makes a name from outside, such as a board's, a switch's or a dump's, fit to print and to keep.
func Label(text string) string {
	const longest = 128
	words := strings.FieldsFunc(strings.ToValidUTF8(text[:min(len(text), longest)], ""), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return strings.Join(words, " ")
}

func badLabel(label string) bool {
	return len(label) > maxLabel || strings.ContainsFunc(label, unicode.IsControl)
}

// isHexQuad reports whether text is written like 0002:c903:00a0:0001.
func isHexQuad(text string) bool { return hasShape(text, "xxxx:xxxx:xxxx:xxxx") }

// hasShape reports whether text is shape with a lower-case hex digit for each x.
func hasShape(text, shape string) bool {
	if len(text) != len(shape) {
		return false
	}
	for i := range len(text) {
		c := text[i]
		if isHex := c >= '0' && c <= '9' || c >= 'a' && c <= 'f'; shape[i] == 'x' && !isHex || shape[i] != 'x' && shape[i] != c {
			return false
		}
	}
	return true
}
