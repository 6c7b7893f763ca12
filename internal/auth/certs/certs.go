// Package certs reads the certificates by which servers and callers know each
// other. Package issue makes them.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/text/textfile"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Where certificates are unless a flag or variable says otherwise.
const (
	DefaultCA     = "/etc/railyard/ca.pem"
	DefaultServer = "/etc/railyard/server.pem"
	DefaultClient = "/etc/railyard/client.pem"
)

// ReadCAs reads a PEM file of one or more authorities.
func ReadCAs(path string) (*x509.CertPool, error) {
	data, err := textfile.ReadDecoded(path)
	if err != nil {
		return nil, fault.BadInput.Errorf("cannot read the site's CA (%w); copy the ca.pem that 'railyardd certs' made there, or name it with --ca", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return nil, fault.BadInput.Errorf("%s holds no certificate; name the ca.pem that 'railyardd certs' made", path)
	}
	return pool, nil
}

// ReadPair reads a certificate that is in date, and its key. With no keyPath, the key is in the certificate's file.
func ReadPair(path, keyPath string) (*tls.Certificate, error) {
	certificate, certificateErr := textfile.ReadDecoded(path)
	key, keyErr := textfile.ReadDecoded(cmp.Or(keyPath, path))
	pair, err := tls.X509KeyPair(certificate, key)
	if err = cmp.Or(certificateErr, keyErr, err); errors.Is(err, fs.ErrPermission) {
		return nil, fault.BadInput.Errorf("cannot use the certificate %s (%w); let this program's user or group read it", path, err)
	} else if err != nil {
		return nil, fault.BadInput.Errorf("cannot use the certificate %s (%w); make one with 'railyardd certs', or name yours with --cert and --key", path, err)
	}
	if end := pair.Leaf.NotAfter; time.Now().After(end) {
		return nil, fault.BadInput.Errorf("the certificate %s expired on %s; make a new one with 'railyardd certs'", path, end.Format(time.DateOnly))
	}
	return &pair, nil
}

// rolePrefix keeps a unit that a site's own CA happens to call "admin" from meaning ours.
const rolePrefix = "railyard-"

// Subject is how a client certificate names its holder.
func Subject(holder caller.Caller) pkix.Name {
	name := pkix.Name{CommonName: holder.Name, OrganizationalUnit: []string{rolePrefix + string(holder.Role)}}
	if holder.UID != nil {
		name.SerialNumber = strconv.FormatUint(uint64(*holder.UID), 10)
	}
	return name
}

// Holder returns whom a client's chain names, and until when, if one of the authorities vouches for it.
func Holder(chain []*x509.Certificate, authorities *x509.CertPool) (caller.Caller, time.Time, error) {
	// A nil pool would stand for the system's authorities.
	if authorities == nil {
		return caller.Caller{}, time.Time{}, fault.Denied.Errorf("this server takes no client certificates; use MUNGE, or start railyardd with --ca")
	}
	options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	leaf := chain[0]
	if _, err := leaf.Verify(options); err != nil {
		return caller.Caller{}, time.Time{}, fault.Denied.Errorf("the client certificate is refused (%w); ask the admin for one from 'railyardd certs'", err)
	}
	holder := caller.Caller{Name: leaf.Subject.CommonName}
	for _, role := range []caller.Role{caller.Admin, caller.Node, caller.User} {
		if slices.Contains(leaf.Subject.OrganizationalUnit, rolePrefix+string(role)) {
			holder.Role = role // Of several, the least holds.
		}
	}
	if holder.Role == "" || holder.Name == "" {
		return caller.Caller{}, time.Time{}, fault.Denied.Errorf("the client certificate names no holder and role; its subject needs a CN, and OU=railyard-user, railyard-node or railyard-admin")
	}
	if uid, err := strconv.ParseUint(leaf.Subject.SerialNumber, 10, 32); err == nil && holder.Role != caller.Node {
		holder.UID = new(uint32(uid))
	}
	return holder, leaf.NotAfter, nil
}
