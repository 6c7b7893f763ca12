package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
)

// Seal returns the value with a checksum of it and its key appended.
func Seal(key string, value []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clip(value), checksum(key, value))
}

// Unseal is the reverse of Seal.
func Unseal(key string, sealed []byte) ([]byte, error) {
	end := len(sealed) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(sealed[end:]) != checksum(key, sealed[:end]) {
		return nil, errors.New("wrong checksum")
	}
	return sealed[:end], nil
}

func checksum(key string, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(key)), crc32.IEEETable, value)
}
