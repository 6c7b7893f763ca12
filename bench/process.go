package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

// process is a command line, and the variables that it needs.
type process struct {
	*bench
	words, env []string
}

func (b *bench) process(words ...string) process { return process{bench: b, words: words} }

func (p process) with(words ...string) process {
	p.words = slices.Concat(p.words, words)
	return p
}

// command leaves out the user's variables, which could name a real server or allocation.
func (p process) command() *exec.Cmd {
	cmd := exec.CommandContext(p.ctx, p.words[0], p.words[1:]...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.dir, "TMPDIR=" + p.dir}, p.env...)
	if p.env == nil {
		cmd.Env = append(cmd.Env, testenv.OwnFiles()...)
	}
	return cmd
}

// run discards the output, so that no reader is timed with it.
func (p process) run() {
	if err := p.command().Run(); err != nil {
		p.Fatal(fmt.Sprintf("%.200s: %v", p.command(), err))
	}
}

// expect makes sure that what is timed does the work, since some programs exit 0 whatever happens.
func (p process) expect(pattern string) error {
	out, err := p.command().CombinedOutput()
	if err != nil || !regexp.MustCompile(pattern).Match(out) {
		return errors.Join(fmt.Errorf("%.200s did not print %q: %.500s", p.command(), pattern, out), err)
	}
	return nil
}
