package server

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// maxDecodedBytes has room for a rankfile of a million ranks.
const maxDecodedBytes = 192 << 20

// rawRequests is the protobuf codec, but leaves a request as bytes, so that it can be weighed before it is decoded.
type rawRequests struct{ encoding.CodecV2 }

func (rawRequests) Unmarshal(data mem.BufferSlice, into any) error {
	*into.(*[]byte) = data.Materialize()
	return nil
}

// weigh returns about how much memory a request will take, or refuses it.
func weigh(data []byte, message protoreflect.MessageDescriptor, maxBytes int) (int64, error) {
	if len(data) > maxBytes {
		return 0, fault.TooLarge.Errorf("the request has %d bytes, past the limit of %d KiB for this call; send less", len(data), maxBytes>>10)
	}
	decoded := decodedBytes(data, message)
	if decoded > maxDecodedBytes {
		return 0, fault.TooLarge.Errorf("the request has so many parts that it would be past the limit of %d MiB in memory; send fewer", maxDecodedBytes>>20)
	}
	return int64(len(data) + decoded), nil
}

// decodedBytes estimates a message's memory without spending any: two bytes on the
// wire can be a struct of two hundred. It stops past the limit, and at bytes that
// decoding will refuse. No message of the API contains its own type, so the recursion is shallow.
func decodedBytes(data []byte, message protoreflect.MessageDescriptor) int {
	const structBytes, fieldBytes, numberBytes = 56, 20, 8
	fields := message.Fields()
	total := structBytes + fieldBytes*fields.Len()
	for len(data) > 0 && total <= maxDecodedBytes {
		number, wireType, length := protowire.ConsumeField(data)
		if length < 0 {
			break
		}
		encoded, field := data[:length], fields.ByNumber(number)
		data = data[length:]
		if field == nil {
			continue // It is discarded.
		}
		if field.IsList() {
			total += fieldBytes
		}
		if wireType != protowire.BytesType {
			continue
		}
		_, _, tagLength := protowire.ConsumeTag(encoded)
		value, _ := protowire.ConsumeBytes(encoded[tagLength:])
		switch field.Kind() {
		case protoreflect.MessageKind:
			total += decodedBytes(value, field.Message())
		case protoreflect.StringKind, protoreflect.BytesKind:
			total += len(value)
		default:
			total += numberBytes * len(value)
		}
	}
	return total
}
