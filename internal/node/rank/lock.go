package rank

import (
	"os"
	"syscall"
	"time"
)

// lockWait bounds the wait for a task that was stopped while it held a lock.
const lockWait = time.Second

// Lock takes an exclusive lock, or gives up after a second. It sleeps in the kernel, since
// hundreds of tasks that poll would starve the one that holds the lock. If it fails, it sees to closing the file.
func Lock(file *os.File) bool {
	fd := int(file.Fd())
	if syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		return true
	}
	locked, gaveUp := make(chan struct{}), make(chan struct{})
	go func() {
		if syscall.Flock(fd, syscall.LOCK_EX) == nil {
			select {
			case locked <- struct{}{}:
				return
			case <-gaveUp:
			}
		}
		file.Close()
	}()
	select {
	case <-locked:
		return true
	case <-time.After(lockWait):
		close(gaveUp)
		return false
	}
}
