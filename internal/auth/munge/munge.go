// Package munge proves a user's number over a TLS connection, through the
// programs munge and unmunge, as the library would need cgo.
//
// A credential's payload is a secret that only the two ends of one TLS
// connection can derive (RFC 5705), so it is worthless on any other.
package munge

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"os/exec"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/program"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Header is the gRPC metadata key under which a credential travels.
const Header = "railyard-munge"

// Daemon is this host's munged.
type Daemon struct {
	// Socket is empty for MUNGE's own default.
	Socket string
}

// Prove returns a credential of this process's user that holds on that connection only.
func (d Daemon) Prove(ctx context.Context, connection tls.ConnectionState) (string, error) {
	payload, err := binding(connection)
	if err != nil {
		return "", err
	}
	credential, err := d.run(ctx, payload, "munge")
	return strings.TrimSpace(credential), err
}

// unmunge exits with one of MUNGE's error numbers. From badCredential on, the fault is the credential's.
const (
	badCredential = 8
	expired       = 15
	rewound       = 16
	replayed      = 17
)

func refusal(status int, cause error) error {
	switch status {
	case expired, rewound:
		return fault.Denied.Errorf("the MUNGE credential is not of the server's time; set the clocks of both hosts")
	case replayed:
		return fault.Denied.Errorf("the MUNGE credential is replayed; make a new one for each connection")
	}
	return fault.Denied.Errorf("the MUNGE credential is refused (%w); check that both hosts have the same key", cause)
}

// Check returns the number of the user who made a credential for that
// connection. The error is fault.Denied, or fault.Unavailable without munged.
func (d Daemon) Check(ctx context.Context, connection tls.ConnectionState, credential string) (uint32, error) {
	want, err := binding(connection)
	if err != nil {
		return 0, err
	}
	out, err := d.run(ctx, credential, "unmunge", "--numeric", "--keys=UID")
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() >= badCredential {
		return 0, refusal(exit.ExitCode(), err)
	} else if err != nil {
		return 0, fault.Unavailable.Errorf("the server cannot check MUNGE credentials (%w); start munged there, or use a client certificate", err)
	}
	metadata, payload, _ := strings.Cut(out, "\n\n")
	if payload != want {
		return 0, fault.Denied.Errorf("the MUNGE credential was not made for this connection; connect to the server directly, not through a proxy that ends TLS")
	}
	uid, err := strconv.ParseUint(strings.TrimSpace(strings.TrimPrefix(metadata, "UID:")), 10, 32)
	if err != nil {
		return 0, fault.Unavailable.Errorf("the server's unmunge printed %.80q in place of a UID; install MUNGE 0.5.14 or later there", metadata)
	}
	return uint32(uid), nil
}

func binding(connection tls.ConnectionState) (string, error) {
	secret, err := connection.ExportKeyingMaterial("EXPORTER-railyard-munge", nil, 32)
	return hex.EncodeToString(secret), err
}

// failure is what a program said as it failed.
type failure struct {
	said string
	error
}

func (f failure) Error() string { return cmp.Or(f.said, f.error.Error()) }
func (f failure) Unwrap() error { return f.error }

func (d Daemon) run(ctx context.Context, input, name string, args ...string) (string, error) {
	if d.Socket != "" {
		args = append(args, "--socket="+d.Socket)
	}
	// Slurm's hooks have no PATH.
	path, _ := exec.LookPath(name)
	out, err := program.Run(ctx, input, cmp.Or(path, "/usr/bin/"+name), args...)
	if err != nil {
		return "", failure{strings.TrimSpace(out.Stderr), err}
	}
	return out.Stdout, nil
}
