package verify

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/dialect"
	"github.com/railyard-hpc/railyard/internal/text/textfile"
)

// Command is a user's own launch command, taken apart.
type Command struct {
	// prefix is what comes before the launcher, such as timeout 60.
	prefix   []string
	launcher string
	dialect  *dialect.Dialect
	parts    []part
}

// part is one program of a command, with the options before it.
type part struct {
	options []dialect.Option
	program []string
}

// ParseCommand returns nil for a command that does not show its launcher, such as a script.
// It reads the file of programs that the command names, if any.
func ParseCommand(words []string, isHydra func(launcher string) bool) (*Command, error) {
	for i, word := range words {
		if i > 0 && isWrappersOwn(words[i-1], word) {
			continue
		}
		if d := dialectOf(word, isHydra); d != nil {
			c := &Command{prefix: words[:i], launcher: word, dialect: d}
			c.addParts(words[i+1:])
			return c, c.expandFile()
		}
		// Any other wrapper, such as ssh, may start the launcher somewhere else.
		if !listed("env time timeout nice nohup stdbuf", filepath.Base(word)) {
			break
		}
	}
	return nil, nil
}

// isWrappersOwn reports whether a word is an argument of env, timeout or their like, and not the program that they start.
func isWrappersOwn(previous, word string) bool {
	return isAssignment(word) || strings.IndexAny(word, "-0123456789") == 0 || listed("-u --unset -s --signal -o --output -f --format", previous)
}

func (c *Command) addParts(words []string) {
	for {
		options, rest := leadingOptions(c.dialect, words)
		end := slices.Index(rest, ":")
		if end < 0 {
			c.parts = append(c.parts, part{options, rest})
			return
		}
		c.parts, words = append(c.parts, part{options, rest[:end]}), rest[end+1:]
	}
}

// expandFile puts the lines of an appfile in its place, since a file could not carry the reader.
func (c *Command) expandFile() error {
	options := c.parts[0].options
	at := slices.IndexFunc(options, func(o dialect.Option) bool { return c.dialect.Is(o, "app configfile") })
	if at < 0 {
		return nil
	}
	path := options[at][len(options[at])-1]
	if len(options[at]) == 1 {
		_, path, _ = strings.Cut(path, "=")
	}
	text, err := textfile.Read(path)
	if err != nil {
		return err
	}
	c.parts = nil
	for line := range strings.Lines(string(text)) {
		if line, _, _ = strings.Cut(line, "#"); strings.TrimSpace(line) != "" {
			c.addParts(strings.Fields(line))
		}
	}
	if c.parts == nil {
		c.parts = []part{{}}
	}
	c.parts[0].options = slices.Concat(options[:at], options[at+1:], c.parts[0].options)
	return nil
}

// LeavesHostsToSlurm reports whether the command is an srun that names no hosts.
// Outside an allocation it gets other hosts each time.
func (c *Command) LeavesHostsToSlurm() bool {
	return c.dialect == dialect.Srun && !slices.ContainsFunc(c.parts[0].options, func(o dialect.Option) bool { return c.dialect.Is(o, "w nodelist F nodefile jobid") })
}

// Running returns the command with the reader in place of each program, so that it lands where the ranks do.
func (c *Command) Running(reader []string) []string {
	words := slices.Concat([]string{"env"}, lists.Where(c.prefix, isAssignment), []string{c.launcher})
	for _, own := range c.parts {
		words = append(append(append(words, forScript(c.dialect, own.options)...), reader...), ":")
	}
	return words[:len(words)-1]
}

func isAssignment(word string) bool {
	return strings.IndexByte(word, '=') > 0 && word[0] != '-'
}
