package hostscript

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrInterrupted says that a signal asked this process to end. The launcher has had it too, and has ended.
var ErrInterrupted = errors.New("interrupted")

// Run runs a launcher that starts a Command. With an error, it still returns the ranks that answered.
func Run(ctx context.Context, words []string) (Records, error) {
	var complaints bytes.Buffer
	output, writer := io.Pipe()
	launcher := exec.CommandContext(ctx, words[0], words[1:]...)
	launcher.Stdout, launcher.Stderr, launcher.WaitDelay = writer, &complaints, 10*time.Second
	// A launcher that is killed leaves its daemons behind.
	launcher.Cancel = func() error { return launcher.Process.Signal(syscall.SIGTERM) }
	launcher.SysProcAttr = endsWithParent()
	go func() {
		// The kernel takes the thread that starts a child for its parent.
		runtime.LockOSThread()
		status, interrupted, err := Supervise(launcher)
		switch {
		case interrupted:
			err = ErrInterrupted
		case err == nil && status != 0:
			err = fmt.Errorf("exit status %d", status)
		}
		writer.CloseWithError(err)
	}()
	records, err := Parse(output)
	// If the parser gave up early, the launcher has still to end.
	_, _ = io.Copy(io.Discard, output)
	if err != nil {
		return records, fmt.Errorf("%w\n%.600s", err, bytes.Trim(complaints.Bytes(), "-\n"))
	}
	return records, nil
}

// Supervise runs a job, hands it the signals that this process gets, and returns its status as a shell would.
// interrupted is set if one of those signals would have ended this process.
func Supervise(job *exec.Cmd) (status int, interrupted bool, err error) {
	signals := make(chan os.Signal, 8)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2} {
		// What nohup ignores, the job must still inherit as ignored.
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	if err := job.Start(); err != nil {
		return 0, false, err
	}
	ended := make(chan error)
	go func() { ended <- job.Wait() }()
	for {
		select {
		case s := <-signals:
			interrupted = interrupted || s != syscall.SIGUSR1 && s != syscall.SIGUSR2
			// The terminal has told the job too, and mpirun takes a second Ctrl-C as an order not to clean up.
			if s != syscall.SIGINT && s != syscall.SIGQUIT || !inForeground() {
				_ = job.Process.Signal(s) // it may have ended
			}
		case err := <-ended:
			if job.ProcessState == nil {
				return 0, interrupted, err
			}
			status = job.ProcessState.ExitCode()
			if wait, ok := job.ProcessState.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
				status = 128 + int(wait.Signal())
			}
			return status, interrupted || len(signals) > 0, nil
		}
	}
}

func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}
