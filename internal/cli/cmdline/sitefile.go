package cmdline

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/railyard-hpc/railyard/internal/text/textfile"
	"github.com/railyard-hpc/railyard/placement/site"
)

const defaultSiteFile = "/etc/railyard/site.toml"

// SiteFileDefault ends the help of both programs' --site.
const SiteFileDefault = "(default $RAILYARD_SITE, or " + defaultSiteFile + " if it exists)"

// SiteFile returns the path of the site file, given the value of --site. It is empty when the site has none.
func SiteFile(flag string) string {
	if named := cmp.Or(flag, os.Getenv("RAILYARD_SITE")); named != "" {
		return named
	}
	if _, err := os.Stat(defaultSiteFile); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return defaultSiteFile
}

// ReadSite returns the rules of the site file, given the value of --site. They are nil when the site has none.
func ReadSite(flag string) (*site.Site, error) {
	path := SiteFile(flag)
	if path == "" {
		return nil, nil
	}
	data, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the site file: %w; check the path in --site or RAILYARD_SITE", err)
	}
	return site.Parse(path, data)
}
