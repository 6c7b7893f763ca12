package sysfs

import "strings"

// Glance returns text that changes when a port comes, goes, changes state,
// retrains or gets another subnet manager. It costs three small files a port,
// and tells a watcher when to Read again, as the kernel raises no event for these files.
func Glance(root string) (string, error) {
	t, err := openTree(root)
	if err != nil {
		return "", err
	}
	defer t.close()
	var seen []string
	devices, _ := t.list(rdmaDir)
	for _, device := range devices {
		portsDir := rdmaDir + "/" + device + "/ports"
		numbers, _ := t.list(portsDir)
		for _, number := range numbers {
			dir := portsDir + "/" + number
			seen = append(seen, dir, t.text(dir+"/state"), t.text(dir+"/rate"), t.text(dir+"/sm_lid"))
		}
	}
	return strings.Join(seen, "\n"), nil
}
