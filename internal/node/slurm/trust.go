package slurm

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// CheckTrusted refuses a path that anyone but root and this process's user
// could change or redirect. What does not exist yet is judged by its folder.
func CheckTrusted(path string) error {
	const maxLinks = 40
	if !filepath.IsAbs(path) {
		cwd, err := os.Getwd()
		if err != nil {
			return err
		}
		path = cwd + "/" + path
	}
	// The path is walked as the kernel would, since the target of a link has folders of its own.
	at, rest, open := "/", strings.Split(path, "/"), false
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		if info.Mode()&fs.ModeSymlink != 0 && isOurs(info) && links < maxLinks {
			target, err := os.Readlink(next)
			if err != nil {
				return err
			}
			if links++; filepath.IsAbs(target) {
				at = "/"
			}
			rest = append(strings.Split(target, "/"), rest...)
			continue
		}
		// In a sticky folder such as /tmp, others cannot replace what is ours.
		if at, open = next, othersMayWrite(info); !isOurs(info) || open && info.Mode()&fs.ModeSticky == 0 {
			return untrusted(at)
		}
	}
	if open {
		return untrusted(at)
	}
	return nil
}

func untrusted(path string) error {
	return fault.Denied.Errorf("%s is not used, as another user could change it; give it to root, and take away others' right to write", path)
}

func isOurs(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && (stat.Uid == 0 || int(stat.Uid) == os.Geteuid())
}

func othersMayWrite(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return !ok || info.Mode()&0o002 != 0 || info.Mode()&0o020 != 0 && stat.Gid != 0 && int(stat.Gid) != os.Getegid()
}
