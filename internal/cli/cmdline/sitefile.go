package cmdline

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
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
