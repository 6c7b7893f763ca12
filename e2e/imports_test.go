package e2e

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

// TestImportsFlowOneWay keeps each layer from reaching, however indirectly, what lies above it.
func TestImportsFlowOneWay(t *testing.T) {
	t.Parallel()
	const (
		readers = "internal/text/textfile internal/discover/hwloc internal/discover/sysfs "
		service = "railyard/server railyard/proto internal/registry internal/wire google.golang.org/grpc "
	)
	for packages, barred := range map[string]string{
		"./placement/topology": "placement/mapping placement/site placement/explain",
		"./placement/...":      readers + service + "railyard/client internal/render/report os/exec",
		"./client/launch":      readers + service + "internal/render/report os/exec",
		"./internal/discover/hwloc ./internal/discover/sysfs": "railyard/server railyard/client railyard/proto placement/mapping",
		"./internal/render/report ./internal/render/picture ./internal/diagnose/doctor ./internal/diagnose/ompilog ./internal/diagnose/verify ./internal/diagnose/probe ./internal/node/rank": service + "internal/node/slurm",
		"./internal/registry": "railyard/server railyard/client railyard/proto internal/wire",
		"./server":            "railyard/client internal/cli internal/cli/daemon",
	} {
		list := exec.Command("go", append([]string{"list", "-deps"}, strings.Fields(packages)...)...)
		list.Dir = testenv.Root()
		deps, err := list.Output()
		if err != nil {
			t.Fatalf("listing %s: %v", packages, err)
		}
		for name := range strings.FieldsSeq(barred) {
			if strings.Contains(string(deps), name) {
				t.Errorf("%s must not depend on %s", packages, name)
			}
		}
	}
}

func TestTheCommandDoesNotLinkTheServer(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-deps", "./cmd/railyard", "./client/...")
	list.Dir = testenv.Root()
	deps, err := list.Output()
	testenv.Must(t, err)
	for _, heavy := range []string{"railyard/server", "registry/store", "go.etcd.io", "protovalidate", "prometheus"} {
		if strings.Contains(string(deps), heavy) {
			t.Errorf("railyard, which starts once per task, links %s", heavy)
		}
	}
}

func TestNoPublicAPINamesAnInternalType(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"client/*.go", "client/launch/*.go", "server/*.go", "placement/*.go", "placement/*/*.go"} {
		paths, _ := filepath.Glob(filepath.Join(testenv.Root(), pattern))
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			for _, name := range internalNamesInAPI(t, path) {
				t.Errorf("%s exports something that names %s", path, name)
			}
		}
	}
}

func internalNamesInAPI(t *testing.T, path string) (names []string) {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	testenv.Must(t, err)
	internal := map[string]bool{}
	for _, spec := range file.Imports {
		imported := strings.Trim(spec.Path.Value, `"`)
		internal[filepath.Base(imported)] = strings.Contains(imported, "/internal/")
	}
	ast.FileExports(file)
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.BlockStmt, *ast.ValueSpec:
			return false
		case *ast.FuncDecl:
			return node.Recv == nil || token.IsExported(strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*"))
		case *ast.SelectorExpr:
			if internal[types.ExprString(node.X)] {
				names = append(names, types.ExprString(node))
			}
		}
		return true
	})
	return names
}
