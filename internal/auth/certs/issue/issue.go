// Package issue makes a site's certificate authority and the certificates that it signs.
package issue

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/auth/certs"
	"github.com/railyard-hpc/railyard/placement/fault"
)

const (
	authorityLife = 20 * 365 * 24 * time.Hour
	// backdating lets a host whose clock is behind take a new certificate.
	backdating = 24 * time.Hour
)

// File is a certificate's file. Kept is set when it was there already, and so was left alone.
type File struct {
	Path string
	Kept bool
}

// Authority signs certificates into its folder.
type Authority struct {
	// File holds the certificate that every host needs.
	File
	dir  string
	pair *tls.Certificate
	lock *flock.Flock
}

// Open returns the authority in a folder, and makes both if there is none. The caller closes it.
func Open(dir string) (*Authority, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; name a folder that this user may write", err)
	}
	a := &Authority{File: File{Path: filepath.Join(dir, "ca.pem")}, dir: dir, lock: flock.New(dir, flock.SetFlag(os.O_RDONLY))}
	if err := a.lock.Lock(); err != nil {
		return nil, err
	}
	if err := a.load(filepath.Join(dir, "ca.key")); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

func (a *Authority) load(keyPath string) (err error) {
	if a.Kept = exists(a.Path); a.Kept != exists(keyPath) {
		return fault.BadInput.Errorf("%s has only one of ca.pem and ca.key; put the other back, or make a new authority in another folder", a.dir)
	}
	if !a.Kept {
		certificate, key, err := a.sign(&x509.Certificate{
			Subject: pkix.Name{CommonName: "railyard CA " + rand.Text()[:8]},
			IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		}, authorityLife)
		if err != nil {
			return err
		}
		if err := errors.Join(write(keyPath, key, 0o600), write(a.Path, certificate, 0o644)); err != nil {
			return err
		}
	}
	a.pair, err = certs.ReadPair(a.Path, keyPath)
	return err
}

// Close lets another process use the folder.
func (a *Authority) Close() error { return a.lock.Close() }

// Server makes server.pem for all the names and addresses by which clients call servers.
// It refuses to keep one that lacks any of them.
func (a *Authority) Server(names []string, life time.Duration) (File, error) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "railyardd"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	file, err := a.issue("server.pem", template, life)
	if err != nil || !file.Kept {
		return file, err
	}
	kept, err := certs.ReadPair(file.Path, "")
	if err != nil {
		return file, fmt.Errorf("%w, after moving this one away", err)
	}
	for _, name := range names {
		if kept.Leaf.VerifyHostname(name) != nil {
			return file, fault.Unsatisfiable.Errorf("%s exists and is not for %s; move it away, and name every server again", file.Path, name)
		}
	}
	return file, nil
}

// Client makes a holder's certificate, such as nodes/n1.pem.
func (a *Authority) Client(holder caller.Caller, life time.Duration) (File, error) {
	template := &x509.Certificate{Subject: certs.Subject(holder), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	return a.issue(filepath.Join(string(holder.Role)+"s", holder.Name+".pem"), template, life)
}

// issue puts a certificate and its key in one file, so that a renewal replaces both at once.
func (a *Authority) issue(name string, template *x509.Certificate, life time.Duration) (File, error) {
	path := filepath.Join(a.dir, name)
	if exists(path) {
		return File{Path: path, Kept: true}, nil
	}
	template.KeyUsage = x509.KeyUsageDigitalSignature
	certificate, key, err := a.sign(template, life)
	if err != nil {
		return File{}, err
	}
	return File{Path: path}, write(path, append(certificate, key...), 0o600)
}

// sign returns a new key and its certificate as PEM. The authority's own signs itself.
func (a *Authority) sign(template *x509.Certificate, life time.Duration) (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-backdating), time.Now().Add(life)
	signer := a.pair
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: private}
	}
	if certificate, err = x509.CreateCertificate(rand.Reader, template, signer.Leaf, private.Public(), signer.PrivateKey); err != nil {
		return nil, nil, err
	}
	key, err = x509.MarshalPKCS8PrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func write(path string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, mode, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(mode))
}
