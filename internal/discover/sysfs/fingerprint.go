package sysfs

import "fmt"

// PortFingerprint returns text that changes when a port comes or goes, or changes its state, rate,
// LID, subnet manager or addressing. It tells a watcher when to Read again, as the kernel raises
// no event for these files.
func PortFingerprint(root string) (string, error) {
	t, err := openTree(root)
	if err != nil {
		return "", err
	}
	defer t.close()
	var text []byte
	for _, port := range t.ports() {
		text = fmt.Appendln(text, port.device, port.PortFacts)
	}
	return string(text), nil
}
