//go:build !linux

package sysfs

import "errors"

func interfacesWithGateway() ([]int, error) { return nil, errors.ErrUnsupported }
