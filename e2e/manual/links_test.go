//go:build linux

package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

func TestLinksLeadSomewhere(t *testing.T) {
	pages := readPages(t)
	for _, p := range pages {
		for _, link := range p.links {
			if err := follow(link, p, pages); err != nil {
				t.Errorf("%s: %v", p.path, err)
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	pages := readPages(t)
	for _, p := range pages[1:] {
		if !slices.Contains(pages[0].links, p.path) {
			t.Errorf("%s does not link to %s", pages[0].path, p.path)
		}
	}
}

func TestFilesThatPagesNameExist(t *testing.T) {
	inClone := regexp.MustCompile(`^(\.ci|client|cmd|deploy|e2e|examples|internal|placement|proto|server|tools)(/[\w.-]+)+$`)
	for _, p := range readPages(t) {
		if p.path == "CHANGELOG.md" {
			continue // it also names what has gone
		}
		for _, span := range p.spans {
			if _, err := os.Stat(filepath.Join(testenv.Root(), span)); err != nil && inClone.MatchString(span) {
				t.Errorf("%s: there is no %s", p.path, span)
			}
		}
	}
}

// follow leaves the web alone.
func follow(link string, from *page, pages []*page) error {
	if strings.HasPrefix(link, "https://") {
		return nil
	}
	path := from.path
	file, anchor, _ := strings.Cut(link, "#")
	if file != "" {
		path = filepath.Join(filepath.Dir(from.path), file)
	}
	if _, err := os.Stat(filepath.Join(testenv.Root(), path)); err != nil {
		return fmt.Errorf("%s leads to no file", link)
	}
	if anchor != "" && !slices.ContainsFunc(pages, func(p *page) bool { return p.path == path && p.anchors[anchor] }) {
		return fmt.Errorf("%s leads to no heading", link)
	}
	return nil
}

func TestDeadLinksAreFound(t *testing.T) {
	p := parsePage("README.md", []byte("# The `--map-by` flag\n## Twice\n## Twice\n\n| a |\n|---|\n| [b](LICENSE) |\n"))
	if !slices.Equal(p.links, []string{"LICENSE"}) {
		t.Errorf("found the links %q", p.links)
	}
	for link, alive := range map[string]bool{
		"#the---map-by-flag": true, "README.md#twice-1": true, "LICENSE": true,
		"#twice-2": false, "LICENSE#twice": false, "docs/absent.md": false,
	} {
		if err := follow(link, p, []*page{p}); (err == nil) != alive {
			t.Errorf("%s: got %v", link, err)
		}
	}
}
