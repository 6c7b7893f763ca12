package cli

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"
)

// parsedValue is a flag whose text is checked as the command line is read, so
// that a bad value is a wrong call before any work is done.
type parsedValue[T any] struct {
	target      *T
	placeholder string
	parse       func(string) (T, error)
	text        string
}

// parsed returns a flag that stores what parse makes of its text. Help shows the placeholder.
func parsed[T any](target *T, placeholder string, parse func(string) (T, error)) pflag.Value {
	return &parsedValue[T]{target: target, placeholder: placeholder, parse: parse}
}

func (v *parsedValue[T]) String() string { return v.text }
func (v *parsedValue[T]) Type() string   { return v.placeholder }

func (v *parsedValue[T]) Set(text string) (err error) {
	v.text = text
	*v.target, err = v.parse(text)
	return err
}

// atLeast parses a whole number that may not be below least.
func atLeast(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil || n < int64(least) {
			return 0, fmt.Errorf("give a whole number of %d or more", least)
		}
		return int(n), nil
	}
}

// notEmpty parses a name. It keeps an unset shell variable from standing for the flag's default.
func notEmpty(text string) (string, error) {
	if text == "" {
		return "", errors.New("the value is empty; give one, or leave the flag out")
	}
	return text, nil
}

// repeated is parsed for a flag that may be given several times, each adding to the list.
func repeated[T any](target *[]T, placeholder string, parse func(string) ([]T, error)) pflag.Value {
	return parsed(target, placeholder, func(text string) ([]T, error) {
		more, err := parse(text)
		return append(*target, more...), err
	})
}

func parseTimeout(text string) (time.Duration, error) {
	if timeout, err := time.ParseDuration(text); err == nil && timeout > 0 {
		return timeout, nil
	}
	return 0, errors.New("give a time above 0 with its unit, such as 300ms, 5s or 24h")
}
