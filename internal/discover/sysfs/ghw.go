package sysfs

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/jaypipes/ghw"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// IsRunning reports whether root holds a running kernel's /sys, as /host may in a container.
func IsRunning(root string) bool {
	var system unix.Statfs_t
	return unix.Statfs(filepath.Join(root, "sys"), &system) == nil && system.Type == unix.SYSFS_MAGIC
}

// withGHW lets read call ghw on the machine under root. The context gives every option, so that none comes from the environment.
// ghw would follow links out of a saved tree and wait on its pipes, so it gets a plain copy of what it reads there.
func withGHW(root string, read func(context.Context)) error {
	if !IsRunning(root) {
		t, err := openTree(root)
		if err != nil {
			return err
		}
		defer t.close()
		if root, err = os.MkdirTemp("", "railyard"); err == nil {
			defer os.RemoveAll(root)
			err = t.copyForGHW(root)
		}
		if err != nil {
			return fmt.Errorf("%w; set TMPDIR to a folder that you may write to", err)
		}
	}
	ctx := context.Background()
	for _, option := range []ghw.Modifier{
		ghw.WithChroot(root), ghw.WithDisableTools(), ghw.WithDisableTopology(), ghw.WithLogger(slog.New(slog.DiscardHandler)),
		ghw.WithPathOverrides(map[string]string{"/var": os.DevNull}), // or it may search the system's log for the size of the RAM
	} {
		ctx = option(ctx)
	}
	read(ctx)
	return nil
}

func (t *tree) copyForGHW(dir string) error {
	out, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer out.Close()
	c := copier{to: out}
	files, drivers := t.filesForGHW()
	for name, text := range files {
		c.write(name, text)
	}
	for link, driver := range drivers {
		c.write("drivers/"+driver, "")
		c.check(out.Symlink(filepath.Join(dir, "drivers", driver), link))
	}
	for _, id := range t.numbered(nodeDir, "node") {
		c.check(out.MkdirAll(nodePath(id)+"/hugepages", 0o755))
	}
	return c.err
}

// filesForGHW reads the files that railyard needs ghw to see, and the driver that each link names. No serial number is among them.
// It makes up for what a partial copy lacks, since ghw gives up at the first gap.
func (t *tree) filesForGHW() (files, drivers map[string]string) {
	files, drivers = map[string]string{}, map[string]string{}
	for _, name := range []string{
		"sys/class/dmi/id/product_name", "sys/class/dmi/id/bios_version",
		"sys/firmware/devicetree/base/model", "sys/firmware/devicetree/base/chosen/u-boot,version",
	} {
		if text := t.text(name); text != "" {
			files[name] = text
		}
	}
	memTotal := func(name string) (total string) {
		for line := range strings.Lines(t.text(name)) {
			if strings.Contains(line, "MemTotal:") {
				total = line
			}
		}
		return total
	}
	files["proc/meminfo"] = "Hugepagesize: 0\nHugetlb: 0\n" + memTotal("proc/meminfo")
	for _, id := range t.numbered(nodeDir, "node") {
		files[nodePath(id)+"/meminfo"] = memTotal(nodePath(id) + "/meminfo")
	}
	addresses, _ := t.list(pciDir)
	for _, address := range addresses {
		if !topology.IsPCIAddress(address) {
			continue
		}
		dir := pciDir + "/" + address
		modalias := t.text(dir + "/modalias")
		if len(modalias) < len("pci:v000015B3d00001017sv000015B3sd00000007bc02sc07i00") {
			class, _ := t.number(dir + "/class")
			modalias = fmt.Sprintf("pci:v%08[1]Xd%08[1]Xsv%08[1]Xsd%08[1]Xbc%02[2]Xsc%02[3]Xi00", 0, uint8(class>>16), uint8(class>>8))
		}
		files[dir+"/modalias"] = modalias
		if driver := t.linkName(t.follow(dir) + "/driver"); driver != "" {
			drivers[dir+"/driver"] = driver
		}
	}
	return files, drivers
}

// named returns "" for what ghw does not know.
func named(text string) string {
	if text == "unknown" {
		return ""
	}
	return topology.Label(text)
}
