package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/util/website"
)

// DefaultHTTPListen is where the status page is served unless the config says otherwise.
const DefaultHTTPListen = "127.0.0.1:8080"

// HTTP says where the status page and the metrics are served, and to whom.
type HTTP struct {
	// Listen is HOST:PORT, or "off".
	Listen       string        `yaml:"listen"`
	Users        []access.User `yaml:"users"`
	PasswordFile settings.Path `yaml:"password_file"`
	// ReadOnlyUsers may look, but send no command.
	ReadOnlyUsers []string `yaml:"read_only_users"`
	TLS           HTTPTLS  `yaml:"tls"`

	access website.Access
}

// HTTPTLS turns the address into one for HTTPS.
type HTTPTLS struct {
	CertFile settings.Path `yaml:"cert_file"`
	KeyFile  settings.Path `yaml:"key_file"`
}

// Address is the address to listen on, or empty for none.
func (h *HTTP) Address() string {
	if strings.EqualFold(h.Listen, "off") {
		return ""
	}
	return cmp.Or(h.Listen, DefaultHTTPListen)
}

// Access holds the passwords and the certificate as they were when the config was loaded.
func (h *HTTP) Access() website.Access { return h.access }

// Validate checks the address, and reads the files for Access.
func (h *HTTP) Validate() error {
	if h.Address() == "" {
		return nil
	}
	loopback, err := settings.CheckListen(h.Address())
	if err != nil {
		return fmt.Errorf("listen: %w", err)
	}
	hasUsers := len(h.Users) > 0 || h.PasswordFile != ""
	if !loopback && !hasUsers {
		return errors.New("listen: other machines can reach this address, so it needs a password; " +
			"set http.password_file and add a user with `weighbridge passwd FILE USER`, or listen on " + DefaultHTTPListen)
	}
	users, err := access.NewPolicy(h.Users, h.PasswordFile, nil)
	if err != nil {
		return err
	}
	for _, name := range h.ReadOnlyUsers {
		if !users.Knows(name) {
			return fmt.Errorf("read_only_users: there is no user %q", name)
		}
	}
	h.access = website.Access{ReadOnly: h.ReadOnlyUsers}
	if hasUsers {
		h.access.Users = users
	}
	h.access.TLS, err = h.TLS.build()
	return err
}

func (t HTTPTLS) build() (*tls.Config, error) {
	if t == (HTTPTLS{}) {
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
