package opcua

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

// identity is a certificate in DER, and its key.
type identity struct {
	certificate []byte
	key         *rsa.PrivateKey
}

// loadIdentity takes files in PEM, and a certificate also in DER, as OPC UA's tools write it.
func loadIdentity(certFile, keyFile settings.Path) (identity, error) {
	if certFile == "" || keyFile == "" {
		return identity{}, errors.New("needs both a certificate and its key")
	}
	certificate, certErr := os.ReadFile(string(certFile))
	key, keyErr := os.ReadFile(string(keyFile))
	if err := errors.Join(certErr, keyErr); err != nil {
		return identity{}, err
	}
	if block, _ := pem.Decode(certificate); block == nil {
		certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return identity{}, err
	}
	rsaKey, isRSA := pair.PrivateKey.(*rsa.PrivateKey)
	if !isRSA {
		return identity{}, errors.New("the key must be RSA")
	}
	return identity{pair.Certificate[0], rsaKey}, nil
}

// OwnCertificate is the one that the agent makes for itself when a server first needs one. It is safe
// for concurrent use.
type OwnCertificate struct {
	// DataDir keeps it. If there is no such folder yet, it lasts only as long as this value.
	DataDir string

	mu     sync.Mutex
	loaded identity
}

// Path is the file to give to a server's administrator.
func (o *OwnCertificate) Path() string { return filepath.Join(o.DataDir, "opcua-client.der") }

func (o *OwnCertificate) keyPath() string { return filepath.Join(o.DataDir, "opcua-client.key") }

func (o *OwnCertificate) get() (identity, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.loaded.key != nil {
		return o.loaded, nil
	}
	own, err := loadIdentity(settings.Path(o.Path()), settings.Path(o.keyPath()))
	if errors.Is(err, fs.ErrNotExist) {
		own, err = o.create()
	}
	if err != nil {
		return identity{}, fmt.Errorf("the agent's own certificate, %s: %w", o.Path(), err)
	}
	o.loaded = own
	return own, nil
}

func (o *OwnCertificate) create() (identity, error) {
	own, err := newIdentity()
	if err != nil {
		return identity{}, err
	}
	folder, err := os.Stat(o.DataDir)
	if errors.Is(err, fs.ErrNotExist) {
		return own, nil
	}
	if err != nil {
		return identity{}, err
	}
	// The certificate comes last, since a key alone is made anew.
	key := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(own.key)})
	if err := store(o.keyPath(), key, 0o600, folder); err != nil {
		return identity{}, err
	}
	return own, store(o.Path(), own.certificate, 0o644, folder)
}

// store gives the file to the folder's owner, so that the agent can read what a check run by root made.
func store(path string, content []byte, mode os.FileMode, folder fs.FileInfo) error {
	if err := renameio.WriteFile(path, content, mode); err != nil {
		return err
	}
	if owner, known := folder.Sys().(*syscall.Stat_t); known && os.Geteuid() == 0 {
		return os.Lchown(path, int(owner.Uid), int(owner.Gid))
	}
	return nil
}

func newIdentity() (identity, error) {
	const keyBits = 2048
	key, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return identity{}, err
	}
	host, err := os.Hostname()
	if err != nil {
		return identity{}, err
	}
	// The dates do not depend on our clock, which may not be set yet.
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: applicationName + "@" + host, Organization: []string{applicationName}},
		NotBefore: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:  time.Date(2049, 12, 31, 0, 0, 0, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageContentCommitment | x509.KeyUsageKeyEncipherment |
			x509.KeyUsageDataEncipherment | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		DNSNames:              []string{host},
		URIs:                  []*url.URL{{Scheme: "urn", Opaque: url.PathEscape(host) + ":" + strings.ToLower(applicationName)}},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	return identity{certificate, key}, err
}
