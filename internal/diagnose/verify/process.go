package verify

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// probeTimeout is ample for starting a process on each of many thousand hosts.
const probeTimeout = 5 * time.Minute

// Take runs a command that starts the probe. With an error, it still returns the hosts that answered.
// It tries twice, as launchers sometimes fail on a job as short as this one.
func Take(ctx context.Context, command []string) (Reading, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	reading, err := takeOnce(ctx, command)
	if err == nil {
		return reading, nil
	}
	if again, againErr := takeOnce(ctx, command); againErr == nil || len(again) > len(reading) {
		return again, againErr
	}
	return reading, err
}

func takeOnce(ctx context.Context, command []string) (Reading, error) {
	var complaints bytes.Buffer
	output, writer := io.Pipe()
	probe := exec.CommandContext(ctx, command[0], command[1:]...)
	probe.Stdout, probe.Stderr, probe.WaitDelay = writer, &complaints, 10*time.Second
	// A launcher that is killed leaves its daemons behind.
	probe.Cancel = func() error { return probe.Process.Signal(syscall.SIGTERM) }
	go func() { writer.CloseWithError(probe.Run()) }()
	reading, err := parseReading(output)
	// If the parser gave up early, the probe has still to end.
	_, _ = io.Copy(io.Discard, output)
	if err != nil {
		return reading, fmt.Errorf("%w\n%.600s", err, bytes.Trim(complaints.Bytes(), "-\n"))
	}
	return reading, nil
}

// Supervise runs a job, hands it the signals that this process gets, and returns its status as a shell would.
func Supervise(job *exec.Cmd) (int, error) {
	signals := make(chan os.Signal, 8)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2} {
		// What nohup ignores, the job must still inherit as ignored.
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	defer close(signals)
	defer signal.Stop(signals)
	if err := job.Start(); err != nil {
		return 0, err
	}
	go func() {
		for s := range signals {
			// The terminal has told the job too, and mpirun takes a second Ctrl-C as an order not to clean up.
			if s != syscall.SIGINT && s != syscall.SIGQUIT || !inForeground() {
				_ = job.Process.Signal(s) // it may have ended
			}
		}
	}()
	err := job.Wait()
	if job.ProcessState == nil {
		return 0, err
	}
	if status, ok := job.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return job.ProcessState.ExitCode(), nil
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
