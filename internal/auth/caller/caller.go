// Package caller says who is making a request. The server proves it and puts
// it in the request's context; what keeps or logs a change reads it from there.
package caller

import (
	"context"
	"strconv"
)

// Role is what a caller may do.
type Role string

const (
	// User may plan, and read the nodes and its own plans.
	User Role = "user"
	// Node is a User that may also register, and report on, its own host.
	Node Role = "node"
	// Admin may do everything.
	Admin Role = "admin"
)

// Caller is a proven identity. The zero value stands for work in process, which has none.
type Caller struct {
	Role Role
	// Name is for people to read: an account, or a node's host name or address.
	Name string
	// UID is the cluster's number for the account. It is nil for a node, and for a certificate without one.
	UID *uint32
}

// ID is the same for one caller however it proved itself, so what it owns and its quotas go by it.
func (c Caller) ID() string {
	switch {
	case c.Role == "":
		return ""
	case c.Role == Node:
		return "node:" + c.Name
	case c.UID != nil:
		return "uid:" + strconv.FormatUint(uint64(*c.UID), 10)
	}
	return "name:" + c.Name
}

type key struct{}

// With returns a context that carries the caller.
func With(ctx context.Context, c Caller) context.Context { return context.WithValue(ctx, key{}, c) }

// From returns the context's caller, or the zero value.
func From(ctx context.Context) Caller {
	c, _ := ctx.Value(key{}).(Caller)
	return c
}
