package listener

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

// Config is the listener's part of the `mqtt` section.
type Config struct {
	// Listen is the address for MQTT without TLS. Empty means none.
	Listen string `yaml:"listen"`
	// AllowAnonymous admits clients that do not log in. Without it they are admitted only on a
	// loopback address, and only while there are no users.
	AllowAnonymous bool          `yaml:"allow_anonymous"`
	TLS            TLS           `yaml:"tls"`
	WebSocket      WebSocket     `yaml:"websocket"`
	Users          []access.User `yaml:"users"`
	PasswordFile   settings.Path `yaml:"password_file"`
	Rights         []access.Rule `yaml:"rights"`
	Limits         Limits        `yaml:"limits"`
}

// TLS is a second address, for MQTT over TLS.
type TLS struct {
	// Listen is empty if the files are only for WebSocket.
	Listen   string        `yaml:"listen"`
	CertFile settings.Path `yaml:"cert_file"`
	KeyFile  settings.Path `yaml:"key_file"`
	// ClientCAFile makes clients show a certificate from these authorities. Its common name is their user name.
	ClientCAFile settings.Path `yaml:"client_ca_file"`
	// ClientCertOptional lets a client without a certificate log in as on the plain address.
	ClientCertOptional bool `yaml:"client_cert_optional"`
}

// Limits are hard limits. Zero means the default.
type Limits struct {
	PacketSize     settings.Size `yaml:"packet_size"`
	Connections    int           `yaml:"connections"`
	ConnectTimeout time.Duration `yaml:"connect_timeout"`
	// KeepAlive is the longest that an MQTT 5 client is granted. Zero grants what it asks for.
	KeepAlive time.Duration `yaml:"keep_alive"`
	// QueuedMessages is for one session, and QueuedSize for all together.
	QueuedMessages int           `yaml:"queued_messages"`
	QueuedSize     settings.Size `yaml:"queued_size"`
	RetainedSize   settings.Size `yaml:"retained_size"`
	// SessionsSize bounds all sessions' names, subscriptions, wills and open QoS 2 exchanges.
	SessionsSize settings.Size `yaml:"sessions_size"`
}

// Enabled reports whether there is any address to listen on.
func (c Config) Enabled() bool {
	return c.Listen != "" || c.TLS.Listen != "" || c.WebSocket.Listen != ""
}

// Validate checks the addresses, and that the files can be used.
func (c Config) Validate() error {
	_, err := c.compile()
	return err
}

// MayPublishUnder reports whether any client could publish to some topic that filter matches.
func (c Config) MayPublishUnder(filter string) (bool, error) {
	s, err := c.compile()
	if err != nil {
		return false, err
	}
	users := s.policy.Users()
	if slices.ContainsFunc(s.endpoints[:], func(e endpoint) bool { return e.allowsAnonymous }) {
		users = append(users, "")
	}
	if c.TLS.ClientCAFile != "" {
		// A certificate can hold any name. Those that could make a difference are in the filter or a rule.
		users = append(users, strings.FieldsFunc(filter+"/anyone", func(r rune) bool { return r == '/' })...)
		for _, rule := range c.Rights {
			users = append(users, rule.Users...)
		}
	}
	return slices.ContainsFunc(users, func(user string) bool {
		rights := s.policy.Rights(user)
		return rights.MayPublishUnder(filter)
	}), nil
}

// Validate checks each limit's range.
func (l Limits) Validate() error {
	l = l.withDefaults()
	const smallest, largest settings.Size = 1 << 10, 256 << 20
	return cmp.Or(
		inRange("packet_size", l.PacketSize, smallest, 64<<20),
		inRange("connections", l.Connections, 1, 1_000_000),
		inRange("connect_timeout", l.ConnectTimeout, 100*time.Millisecond, 10*time.Minute),
		inRange("keep_alive", cmp.Or(l.KeepAlive, time.Second), time.Second, math.MaxUint16*time.Second),
		inRange("queued_messages", l.QueuedMessages, 1, 1_000_000),
		inRange("queued_size", l.QueuedSize, smallest, largest),
		inRange("retained_size", l.RetainedSize, smallest, largest),
		inRange("sessions_size", l.SessionsSize, smallest, largest),
	)
}

func inRange[T cmp.Ordered](key string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s: must be from %v to %v", key, least, most)
	}
	return nil
}

func (l Limits) withDefaults() Limits {
	l.PacketSize = cmp.Or(l.PacketSize, 1<<20)
	l.Connections = cmp.Or(l.Connections, 10_000)
	l.ConnectTimeout = cmp.Or(l.ConnectTimeout, 10*time.Second)
	l.QueuedMessages = cmp.Or(l.QueuedMessages, 20_000)
	l.QueuedSize = cmp.Or(l.QueuedSize, 8<<20)
	l.RetainedSize = cmp.Or(l.RetainedSize, 4<<20)
	l.SessionsSize = cmp.Or(l.SessionsSize, 8<<20)
	return l
}

// setup is a Config with its files read. It never changes.
type setup struct {
	Limits
	policy    *access.Policy
	hasUsers  bool
	tls       *tls.Config
	webSocket WebSocket
	endpoints [transportCount]endpoint
}

// transport is what carries MQTT on an address.
type transport uint8

const (
	overTCP transport = iota
	overTLS
	overWebSocket
	transportCount
)

// endpoint is an address to listen on, or none if that is empty.
type endpoint struct {
	address         string
	allowsAnonymous bool
}

func (c Config) compile() (*setup, error) {
	s := &setup{Limits: c.Limits.withDefaults(), hasUsers: len(c.Users) > 0 || c.PasswordFile != "", webSocket: c.WebSocket}
	if err := c.Limits.Validate(); err != nil {
		return nil, fmt.Errorf("limits: %w", err)
	}
	if err := c.WebSocket.Validate(); err != nil {
		return nil, fmt.Errorf("websocket: %w", err)
	}
	switch hasTLS := c.TLS != (TLS{}); {
	case c.WebSocket.TLS && !hasTLS:
		return nil, errors.New("websocket: tls: needs cert_file and key_file under mqtt.tls")
	case hasTLS && c.TLS.Listen == "" && !c.WebSocket.TLS:
		return nil, errors.New("tls: listen: TLS needs an address of its own, such as 0.0.0.0:8883")
	}
	var err error
	s.policy, err = access.NewPolicy(c.Users, c.PasswordFile, c.Rights)
	if err != nil {
		return nil, err
	}
	s.tls, err = c.TLS.build()
	if err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	hasCertificates := c.TLS.ClientCAFile != ""
	for over, given := range [transportCount]struct {
		key, address string
		hasLogins    bool
	}{
		overTCP:       {"listen", c.Listen, s.hasUsers},
		overTLS:       {"tls: listen", c.TLS.Listen, s.hasUsers || hasCertificates},
		overWebSocket: {"websocket: listen", c.WebSocket.Listen, s.hasUsers || (hasCertificates && c.WebSocket.TLS)},
	} {
		s.endpoints[over], err = c.endpoint(given.address, given.hasLogins)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", given.key, err)
		}
	}
	return s, nil
}

func (c Config) endpoint(address string, hasLogins bool) (endpoint, error) {
	if address == "" {
		return endpoint{}, nil
	}
	loopback, err := settings.CheckListen(address)
	if err == nil && !loopback && !hasLogins && !c.AllowAnonymous {
		err = fmt.Errorf("other machines can reach %s, so it needs users or a password_file "+
			"(see `weighbridge passwd`), or allow_anonymous: true", address)
	}
	return endpoint{address: address, allowsAnonymous: c.AllowAnonymous || !hasLogins}, err
}

// build returns nil if TLS is off.
func (t TLS) build() (config *tls.Config, err error) {
	switch {
	case t == TLS{}:
		return nil, nil
	case t.CertFile == "" || t.KeyFile == "":
		return nil, errors.New("cert_file: TLS needs both cert_file and key_file")
	case t.ClientCertOptional && t.ClientCAFile == "":
		return nil, errors.New("client_cert_optional: needs client_ca_file")
	}
	certificate, err := tls.LoadX509KeyPair(string(t.CertFile), string(t.KeyFile))
	if err != nil {
		return nil, fmt.Errorf("cert_file: %w", err)
	}
	config = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true}
	if t.ClientCAFile != "" {
		config.ClientCAs, err = settings.LoadAuthorities(t.ClientCAFile)
		if err != nil {
			return nil, fmt.Errorf("client_ca_file: %w", err)
		}
		config.ClientAuth = tls.RequireAndVerifyClientCert
		if t.ClientCertOptional {
			config.ClientAuth = tls.VerifyClientCertIfGiven
		}
	}
	return config, nil
}
