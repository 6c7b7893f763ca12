// Package fault sorts railyard's errors into kinds, so that a caller can act on
// one with errors.Is whether it arose in process or came from a server.
package fault

import "fmt"

// Kind is a class of error. Test for one with errors.Is(err, fault.NotFound).
type Kind string

const (
	// Invalid means that the request itself is wrong, such as a job of no ranks.
	Invalid Kind = "invalid request"
	// BadInput means that a topology, hostfile, rankfile or site file cannot be read.
	BadInput Kind = "bad input"
	// NotFound means that a host, device or plan is not known.
	NotFound Kind = "not found"
	// Unsatisfiable means that the request is well formed but the hardware cannot meet it.
	Unsatisfiable Kind = "cannot be satisfied"
	// TooLarge means that the request is past a documented limit.
	TooLarge Kind = "over a limit"
	// Denied means that the caller is unknown or may not make the request.
	Denied Kind = "denied"
	// Unavailable means that the server or its store did not answer.
	Unavailable Kind = "unavailable"
)

func (k Kind) Error() string { return string(k) }

// Errorf returns an error of this kind with exactly the given text, which
// should name the cause and the way out.
func (k Kind) Errorf(format string, args ...any) error {
	return &classifiedError{kind: k, cause: fmt.Errorf(format, args...)}
}

type classifiedError struct {
	kind  Kind
	cause error
}

func (e *classifiedError) Error() string   { return e.cause.Error() }
func (e *classifiedError) Unwrap() []error { return []error{e.kind, e.cause} }
