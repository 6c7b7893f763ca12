package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

func TestAPageShowsHelpAsItWasWritten(t *testing.T) {
	cmd := &cobra.Command{
		Use: "tool", Short: "Do it", Run: func(*cobra.Command, []string) {},
		Long:    ".hidden files\n'quoted' words\n.and a \\n",
		Example: "  tool --hosts 'n[1-4]' ~/a ^b `c`",
	}
	cmd.Flags().StringP("data", "d", "/var", "keep it in this `DIR`")
	cmd.Flags().Bool("secret", false, "")
	cmd.Flags().Lookup("secret").Hidden = true

	man := exec.Command(testenv.Program(t, "man", "man-db"), "--warnings", "-l", "-")
	man.Stdin = strings.NewReader(manual{section: "1", date: "2027-01-02"}.page(cmd))
	out, err := man.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	shown := strings.Join(strings.Fields(string(out)), " ")
	const want = "DESCRIPTION .hidden files 'quoted' words .and a \\n " +
		`OPTIONS -d, --data DIR keep it in this DIR (default "/var") ` +
		"EXAMPLES tool --hosts 'n[1-4]' ~/a ^b `c` SEE ALSO"
	if !strings.Contains(shown, want) || strings.Contains(shown, "warning") {
		t.Errorf("the page is\n%s\nwant it to hold\n%s", shown, want)
	}
}

func TestAReferenceKeepsItsLayout(t *testing.T) {
	got := sections(`Check list:
  A paragraph
  .of two lines.

  short  its meaning
         goes on
  a long term
      its meaning

  - an item
    goes on
`)
	const want = ".SH\nCHECK LIST\nA paragraph\n\\&.of two lines.\n.PP\n" +
		".TP 4\n.B\nshort\nits meaning\ngoes on\n.TP 4\n.B\na long term\nits meaning\n.PP\n" +
		".IP \\(bu 2\nan item\ngoes on\n"
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
