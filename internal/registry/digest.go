package registry

import (
	"crypto/sha256"
	"encoding"
	"encoding/binary"
	"math"
	"reflect"
	"time"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Digest names a value by its content. It may change between releases, which
// costs a store no more than a second copy of a topology.
type Digest [sha256.Size]byte

// DigestOf returns the digest of a topology or a whole machine. It reflects on
// them, so that no field added later can be missed and two unlike nodes be taken for one.
func DigestOf[T topology.Node | topology.Machine](value *T) Digest {
	return sha256.Sum256(appendValue(make([]byte, 0, 4096), reflect.ValueOf(value)))
}

func appendValue(data []byte, v reflect.Value) []byte {
	switch {
	case v.CanInt():
		return binary.AppendVarint(data, v.Int())
	case v.CanUint():
		return binary.AppendUvarint(data, v.Uint())
	case v.CanFloat():
		return binary.AppendUvarint(data, math.Float64bits(v.Float()))
	}
	switch v.Kind() {
	case reflect.Bool:
		return appendBool(data, v.Bool())
	case reflect.String:
		return appendString(data, v.String())
	case reflect.Pointer:
		if data = appendBool(data, v.IsNil()); v.IsNil() {
			return data
		}
		return appendValue(data, v.Elem())
	case reflect.Slice:
		data = binary.AppendUvarint(data, uint64(v.Len()))
		for i := range v.Len() {
			data = appendValue(data, v.Index(i))
		}
		return data
	default:
		return appendStruct(data, v)
	}
}

func appendStruct(data []byte, v reflect.Value) []byte {
	// Equal times, CPU sets and subnets may differ inside.
	switch value := v.Addr().Interface().(type) {
	case *time.Time:
		return binary.AppendVarint(data, value.UnixNano())
	case *cpuset.Set:
		for cpu := range value.All() {
			data = binary.AppendUvarint(data, uint64(cpu)+1)
		}
		return append(data, 0)
	case encoding.TextMarshaler:
		text, _ := value.MarshalText() // Those of the model never fail.
		return appendString(data, string(text))
	}
	for i := range v.NumField() {
		data = appendValue(data, v.Field(i))
	}
	return data
}

func appendString(data []byte, s string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(s))), s...)
}

func appendBool(data []byte, b bool) []byte {
	if b {
		return append(data, 1)
	}
	return append(data, 0)
}
