// Helpgen writes the man pages and shell completions of both programs under a share folder.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/cli/daemon"
	"github.com/railyard-hpc/railyard/internal/lists"
)

func main() {
	log.SetFlags(0)
	share := flag.String("share", "", "write under this `DIR`")
	date := flag.String("date", "", "the `DATE` in each page's footer")
	flag.Parse()
	if *share == "" {
		log.Fatal("helpgen: name a folder with -share")
	}
	err := errors.Join(
		writeHelp(*share, cli.Command(), manual{section: "1", other: "railyardd(8)", date: *date}),
		writeHelp(*share, daemon.Command(), manual{section: "8", other: "railyard(1)", date: *date}),
	)
	if err != nil {
		log.Fatal("helpgen: ", err)
	}
}

func writeHelp(share string, root *cobra.Command, m manual) error {
	files := map[string]func(io.Writer) error{
		"bash-completion/completions/" + root.Name():         func(w io.Writer) error { return root.GenBashCompletionV2(w, true) },
		"fish/vendor_completions.d/" + root.Name() + ".fish": func(w io.Writer) error { return root.GenFishCompletion(w, true) },
		"zsh/site-functions/_" + root.Name():                 root.GenZshCompletion,
	}
	for _, cmd := range withDescendants(root) {
		files["man/man"+m.section+"/"+cmdline.PageName(cmd)+"."+m.section+".gz"] = func(w io.Writer) error {
			zipped := gzip.NewWriter(w)
			_, err := io.WriteString(zipped, m.page(cmd))
			return errors.Join(err, zipped.Close())
		}
	}
	for name, generate := range files {
		var content bytes.Buffer
		path := filepath.Join(share, name)
		if err := errors.Join(generate(&content), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
			return err
		}
		if err := os.WriteFile(path, content.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func withDescendants(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range subcommands(cmd) {
		all = append(all, withDescendants(sub)...)
	}
	return all
}

func subcommands(cmd *cobra.Command) []*cobra.Command {
	return lists.Where(cmd.Commands(), (*cobra.Command).IsAvailableCommand)
}
