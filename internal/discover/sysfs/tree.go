package sysfs

import (
	"cmp"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	// maxFileBytes bounds one file. The kernel's attributes hold at most a page.
	maxFileBytes = 1 << 20
	maxLinks     = 40
	padding      = " \t\r\n\x00"
)

// tree is this machine's / or a saved one. Names in it have no leading slash.
// A file that cannot be read is absent, so that it hides nothing else.
type tree struct {
	// saved confines every name to a saved root. It is nil for this machine.
	saved *os.Root
	// seen, if set, is told each name that is found.
	seen func(name string)
	// pcieLinks keeps the speeds that have been read, as each costs a trip to the device and many functions share a bridge.
	pcieLinks map[string]topology.Speed
}

func openTree(root string) (*tree, error) {
	t := &tree{pcieLinks: map[string]topology.Speed{}}
	absolute, err := filepath.Abs(root)
	if err == nil && filepath.Clean(root) != "/" {
		t.saved, err = os.OpenRoot(absolute)
	}
	if err != nil {
		return nil, fault.BadInput.Errorf("%w; name a folder that holds a saved sys, such as 'railyard capture' makes", err)
	}
	return t, nil
}

func (t *tree) live() bool { return t.saved == nil }

func (t *tree) close() {
	if !t.live() {
		t.saved.Close()
	}
}

func (t *tree) found(name string) {
	if t.seen != nil {
		t.seen(name)
	}
}

// open does not block, even if a saved tree has a pipe in a file's place.
func (t *tree) open(name string) (*os.File, error) {
	const flags = os.O_RDONLY | syscall.O_NONBLOCK
	if t.live() {
		return os.OpenFile("/"+name, flags, 0)
	}
	file, err := t.saved.OpenFile(name, flags, 0)
	if err != nil && !os.IsNotExist(err) {
		// os.Root refuses absolute links, which here mean the saved root.
		return t.saved.OpenFile(t.resolve(name, nil), flags, 0)
	}
	return file, err
}

func (t *tree) read(name string) ([]byte, bool) {
	file, err := t.open(name)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes))
	if err != nil {
		return nil, false
	}
	t.found(name)
	return data, true
}

// text returns a file without the space around it, or "" if it is absent.
func (t *tree) text(name string) string {
	data, _ := t.read(name)
	return strings.Trim(string(data), padding)
}

// shortTexts is text for one-line files of one folder, by name. It looks the folder
// up only once, as a GID table has hundreds of files at the end of a long path.
func (t *tree) shortTexts(dir string, names []string) iter.Seq2[string, string] {
	return func(yield func(name, text string) bool) {
		folder, err := t.open(dir)
		if err != nil {
			return
		}
		defer folder.Close()
		var line [128]byte
		at := int(folder.Fd())
		read := func(name string) string {
			fd, err := unix.Openat(at, name, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
			if err != nil {
				// It may be a link, which text keeps inside a saved tree.
				return t.text(dir + "/" + name)
			}
			defer unix.Close(fd)
			n, _ := unix.Read(fd, line[:])
			t.found(dir + "/" + name)
			return strings.Trim(string(line[:max(n, 0)]), padding)
		}
		for _, name := range names {
			if !yield(name, read(name)) {
				return
			}
		}
	}
}

// blank reports whether a file is there and says nothing.
func (t *tree) blank(name string) bool {
	data, present := t.read(name)
	return present && strings.Trim(string(data), padding) == ""
}

func (t *tree) stat(name string) (info fs.FileInfo, present bool) {
	var err error
	if t.live() {
		info, err = os.Stat("/" + name)
	} else {
		info, err = t.saved.Stat(t.resolve(name, nil))
	}
	return info, err == nil
}

// number reads a decimal or 0x number, also where a label follows, as in "4: ACTIVE".
func (t *tree) number(name string) (int, bool) {
	digits, _, _ := strings.Cut(t.text(name), ":")
	value, err := strconv.ParseInt(digits, 0, 0)
	if err != nil {
		return 0, false
	}
	return int(value), true
}

// quantity reads the number before a unit, as in "2.5 Gb/sec (1X SDR)". It returns 0 for none.
func (t *tree) quantity(name string) float64 {
	digits, _, _ := strings.Cut(t.text(name), " ")
	if value, err := strconv.ParseFloat(digits, 64); err == nil && value >= 0.001 && value < 1e7 {
		return value
	}
	return 0
}

// set reads a list of CPUs or nodes, or else the mask that old kernels have in its place.
func (t *tree) set(list, mask string) cpuset.Set {
	if set, err := cpuset.Parse(t.text(list)); err == nil && !set.IsEmpty() || mask == "" {
		return set
	}
	set, _ := cpuset.ParseMask([]byte(t.text(mask)))
	return set
}

// list returns the sorted names in a folder, and whether it exists.
func (t *tree) list(dir string) ([]string, bool) {
	folder, err := t.open(dir)
	if err != nil {
		return nil, false
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	if err != nil {
		return nil, false
	}
	t.found(dir)
	slices.Sort(names)
	return names, true
}

// matching returns the rest of each name in a folder that has the prefix.
func (t *tree) matching(dir, prefix string) []string {
	names, _ := t.list(dir)
	var rests []string
	for _, name := range names {
		if rest, fits := strings.CutPrefix(name, prefix); fits {
			t.found(dir + "/" + name)
			rests = append(rests, rest)
		}
	}
	return rests
}

// numbered returns each N, in order, for which a folder has <prefix>N.
func (t *tree) numbered(dir, prefix string) []int {
	var numbers []int
	for _, digits := range t.matching(dir, prefix) {
		if number, err := strconv.Atoi(digits); err == nil && number >= 0 && number < cpuset.MaxCPUs && strconv.Itoa(number) == digits {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// follow returns where a link leads, or name itself where a copy has a folder in the link's place.
func (t *tree) follow(name string) string { return cmp.Or(t.target(name), name) }

// linkName returns the last part of where a link leads, such as a driver's name, or "".
func (t *tree) linkName(name string) string {
	_, last := path.Split(t.target(name))
	return last
}

// target returns where a link leads, or "" if name is none. No folder in name may be a link.
func (t *tree) target(name string) string {
	var target string
	var err error
	if t.live() {
		target, err = os.Readlink("/" + name)
	} else {
		target, err = t.saved.Readlink(name)
		if inside, is := strings.CutPrefix(target, t.saved.Name()+"/"); is {
			target = "/" + inside
		}
	}
	if err != nil {
		return ""
	}
	t.found(name)
	if !path.IsAbs(target) {
		target = path.Join("/", path.Dir(name), target)
	}
	return path.Join(".", path.Clean(target))
}

// resolve returns name with every link in it followed, and reports each link to onLink, if set.
func (t *tree) resolve(name string, onLink func(link, target string)) string {
	done, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(done, rest[0])
		rest = rest[1:]
		target := t.target(next)
		if target == "" || links == maxLinks {
			done = next
			continue
		}
		if onLink != nil {
			onLink(next, target)
		}
		done, rest, links = ".", append(strings.Split(target, "/"), rest...), links+1
	}
	return done
}
