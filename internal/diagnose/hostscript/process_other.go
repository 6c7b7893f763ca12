//go:build !linux

package hostscript

import "syscall"

func endsWithParent() *syscall.SysProcAttr { return nil }
