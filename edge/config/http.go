package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/util/website"
)

// DefaultHTTPListen is where the status page is served unless the config says otherwise.
const DefaultHTTPListen = "127.0.0.1:8080"

// HTTP says where the status page and the metrics are served, and to whom.
type HTTP struct {
	// Listen is HOST:PORT, or "off".
	Listen string         `yaml:"listen"`
	Site   website.Config `yaml:",inline"`
	// ReadOnlyUsers may look, but send no command.
	ReadOnlyUsers []string `yaml:"read_only_users"`

	access website.Access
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
	access, err := h.Site.Load(h.Address())
	if errors.Is(err, website.ErrNeedsUsers) {
		return fmt.Errorf("%w; set http.password_file and add a user with `weighbridge passwd FILE USER`, or listen on %s", err, DefaultHTTPListen)
	}
	if err != nil {
		return err
	}
	for _, name := range h.ReadOnlyUsers {
		if access.Users == nil || !access.Users.Knows(name) {
			return fmt.Errorf("read_only_users: there is no user %q", name)
		}
	}
	access.ReadOnly = h.ReadOnlyUsers
	h.access = access
	return nil
}
