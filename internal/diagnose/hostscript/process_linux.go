package hostscript

import "syscall"

// endsWithParent has the kernel end a child even if this process is killed and cannot.
func endsWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
