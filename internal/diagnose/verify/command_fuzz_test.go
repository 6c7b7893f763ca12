package verify

import (
	"slices"
	"strings"
	"testing"
)

func FuzzParseCommand(f *testing.F) {
	f.Add("env A=1 mpirun -np 2 --mca btl self ./a : -H n1 -np 1 ./b")
	f.Add("srun -N2 --cpu-bind cores ./a")
	f.Fuzz(func(t *testing.T, line string) {
		// With a slash, an option could name any file of this machine.
		words := strings.Fields(strings.ReplaceAll(line, "/", ""))
		command, err := ParseCommand(words, func(launcher string) bool { return launcher == "mpiexec" })
		if command != nil && err == nil && !slices.Contains(words, command.launcher) {
			t.Errorf("%q gives %+v", words, command)
		}
	})
}
