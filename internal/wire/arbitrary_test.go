package wire

import (
	"go/ast"
	"go/parser"
	"go/token"
	"net/netip"
	"path/filepath"
	"reflect"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// constants holds the values of the model's string types, by the type's name. They
// are read from the source, so that one added later is tried without a change here.
type constants map[string][]string

func modelConstants(t *testing.T) constants {
	found := constants{}
	for _, dir := range []string{"placement", "placement/topology", "placement/mapping", "placement/explain", "placement/fault"} {
		paths, err := filepath.Glob(filepath.Join(testenv.Root(), dir, "*.go"))
		testenv.Must(t, err)
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			testenv.Must(t, err)
			for node := range ast.Preorder(file) {
				spec, ok := node.(*ast.ValueSpec)
				if !ok || len(spec.Values) != 1 {
					continue
				}
				typeName, isNamed := spec.Type.(*ast.Ident)
				if literal, isLiteral := spec.Values[0].(*ast.BasicLit); isNamed && isLiteral && literal.Kind == token.STRING {
					value, _ := strconv.Unquote(literal.Value)
					key := file.Name.Name + "." + typeName.Name
					found[key] = append(found[key], value)
				}
			}
		}
	}
	return found
}

// arbitrary fills every field of a T, however deep, with values that need not make sense together.
func arbitrary[T any](t *rapid.T, c constants) *T {
	value := new(T)
	c.fill(t, reflect.ValueOf(value).Elem())
	return value
}

func (c constants) fill(t *rapid.T, v reflect.Value) {
	label := v.Type().String()
	number := func(most int) int { return rapid.IntRange(0, most).Draw(t, label) }
	switch target := v.Addr().Interface().(type) {
	case *cpuset.Set:
		*target = cpuset.Of(rapid.SliceOfN(rapid.IntRange(0, 200), 0, 4).Draw(t, label)...)
	case *time.Time:
		*target = []time.Time{{}, time.Unix(int64(number(1<<31-1)), 123)}[number(1)]
	case *netip.Prefix:
		*target = []netip.Prefix{{}, netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("fd00::/64")}[number(2)]
	case *mapping.MapBy:
		// These two travel as text, which only a valid value has.
		*target, _ = mapping.ParseMapBy(rapid.SampledFrom([]string{"", "socket:span", "ppr:2:numa:PE=3", ":oversubscribe", "rail"}).Draw(t, label))
	case *mapping.BindTo:
		*target, _ = mapping.ParseBindTo(rapid.SampledFrom([]string{"", "none", "core:overload-allowed", "gpu"}).Draw(t, label))
	default:
		c.fillByKind(t, v, number)
	}
}

func (c constants) fillByKind(t *rapid.T, v reflect.Value, number func(most int) int) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(number(1) == 1)
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(number(1000) - 1))
	case reflect.Uint32, reflect.Uint64:
		v.SetUint(uint64(number(1000)))
	case reflect.Float64:
		v.SetFloat(float64(number(1000)) / 7)
	case reflect.String:
		values := append([]string{""}, c[v.Type().String()]...)
		if len(values) == 1 {
			values = append(values, "a", "b c", "é")
		}
		v.SetString(values[number(len(values)-1)])
	case reflect.Slice:
		length := number(2)
		v.Set(reflect.MakeSlice(v.Type(), length, length))
		for i := range length {
			c.fill(t, v.Index(i))
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		c.fill(t, v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				c.fill(t, v.Field(i))
			}
		}
	default:
		t.Fatalf("the model has a new kind of field, %s; teach this test to fill it", v.Type())
	}
}
