package website

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

// ErrNeedsUsers is the error of Config.Load for an address beyond loopback without users. The
// caller adds how to make one.
var ErrNeedsUsers = errors.New("listen: other machines can reach this address, so it needs a password")

// Config is the part of a config file that says who may visit a site, and whether over HTTPS.
type Config struct {
	Users        []access.User `yaml:"users"`
	PasswordFile settings.Path `yaml:"password_file"`
	TLS          TLS           `yaml:"tls"`
}

// TLS turns the address into one for HTTPS.
type TLS struct {
	CertFile settings.Path `yaml:"cert_file"`
	KeyFile  settings.Path `yaml:"key_file"`
}

// Load checks the address, and reads the passwords and the certificate.
func (c Config) Load(address string) (loaded Access, err error) {
	loopback, err := settings.CheckListen(address)
	if err != nil {
		return loaded, fmt.Errorf("listen: %w", err)
	}
	switch {
	case len(c.Users) > 0 || c.PasswordFile != "":
		loaded.Users, err = access.NewPolicy(c.Users, c.PasswordFile, nil)
		if err != nil {
			return loaded, err
		}
	case !loopback:
		return loaded, ErrNeedsUsers
	}
	loaded.TLS, err = c.TLS.load()
	return loaded, err
}

func (t TLS) load() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	if t.CertFile == "" || t.KeyFile == "" {
		return nil, errors.New("tls: needs both cert_file and key_file")
	}
	certificate, err := tls.LoadX509KeyPair(string(t.CertFile), string(t.KeyFile))
	if err != nil {
		return nil, fmt.Errorf("tls.cert_file: %w", err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}}, nil
}
