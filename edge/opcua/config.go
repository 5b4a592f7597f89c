// Package opcua subscribes to named nodes of OPC UA servers, and gives their changes as samples.
package opcua

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales"
)

// Scheme begins every endpoint.
const Scheme = "opc.tcp://"

const (
	defaultSampling = 100 * time.Millisecond
	defaultPublish  = 500 * time.Millisecond
	defaultRepeat   = 30 * time.Second
	defaultQueue    = 100
	maxQueue        = 10_000
)

// Config is one device: some nodes of one server.
type Config struct {
	ID     string `yaml:"id"`
	Server Server `yaml:",inline"`

	// SamplingInterval is how often the server looks for a change, and PublishInterval how often it
	// sends what it has found. It keeps QueueSize changes of each node in between.
	SamplingInterval *time.Duration `yaml:"sampling_interval"`
	PublishInterval  time.Duration  `yaml:"publish_interval"`
	QueueSize        int            `yaml:"queue_size"`
	// RepeatInterval is how long a value may stay unchanged before it is given again. Zero means never.
	RepeatInterval *time.Duration `yaml:"repeat_interval"`

	Channels map[string]Channel `yaml:"channels"`
}

// Channel is one node. Text becomes a label of the sample.
type Channel struct {
	Node Node   `yaml:"node"`
	Unit string `yaml:"unit"`
	// The value is the node's number times Scale, plus Offset.
	Scale  *message.Decimal `yaml:"scale"`
	Offset message.Decimal  `yaml:"offset"`
}

// Validate checks one channel.
func (c *Channel) Validate() error {
	const longestUnit = 32
	switch {
	case c.Node == "":
		return errors.New("node: is needed, such as ns=2;s=Line1.Speed; 'weighbridge probe ENDPOINT' lists them")
	case c.Scale != nil && c.Scale.IsZero():
		return errors.New("scale: cannot be 0")
	case len(c.Unit) > longestUnit:
		return errors.New("unit: must be short, such as kg")
	}
	return nil
}

// Node is a node id, whose namespace is an index (ns=2;i=7) or a URI (nsu=urn:plc;i=7).
type Node string

var errNoNamespace = errors.New("the server has no such namespace")

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Node) UnmarshalText(text []byte) error {
	*n = Node(text)
	_, identifier, hasNamespace := strings.Cut(string(text), ";")
	if !hasNamespace {
		identifier = string(text)
	}
	// The library would take any other text for a string id.
	kind, name, _ := strings.Cut(identifier, "=")
	namespace, _, _ := strings.Cut(strings.TrimPrefix(string(text), "nsu="), ";")
	if _, err := n.resolve([]string{namespace}); err != nil || name == "" || !slices.Contains([]string{"i", "s", "g", "b"}, kind) {
		return fmt.Errorf("%q is not a node id such as ns=2;i=7, ns=2;s=Line1.Speed or nsu=urn:plc;s=Speed", text)
	}
	return nil
}

func (n Node) resolve(namespaces []string) (*ua.NodeID, error) {
	text := string(n)
	if rest, byURI := strings.CutPrefix(text, "nsu="); byURI {
		uri, identifier, _ := strings.Cut(rest, ";")
		index := slices.Index(namespaces, uri)
		if index < 0 {
			return nil, errNoNamespace
		}
		text = fmt.Sprintf("ns=%d;%s", index, identifier)
	}
	return ua.ParseNodeID(text)
}

// Validate checks what no single channel can.
func (c *Config) Validate() error {
	const shortestPublish, longestPublish = 10 * time.Millisecond, 10 * time.Second
	switch {
	case strings.TrimSpace(c.ID) == "":
		return errors.New("id: is needed: a short name, such as line1")
	case len(c.Channels) == 0:
		return errors.New("channels: needs at least one; 'weighbridge probe ENDPOINT' prints some to paste")
	case c.sampling() < 0 || c.sampling() > time.Hour:
		return errors.New("sampling_interval: must be from 0s to 1h")
	case c.publishing() < shortestPublish || c.publishing() > longestPublish:
		return errors.New("publish_interval: must be from 10ms to 10s")
	case c.QueueSize < 0 || c.QueueSize > maxQueue:
		return fmt.Errorf("queue_size: must be from 1 to %d", maxQueue)
	case c.repeating() != 0 && c.repeating() < c.publishing():
		return errors.New("repeat_interval: must be at least publish_interval, or 0s for never")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Channels)) {
		if err := scales.CheckName("channels", name); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) sampling() time.Duration   { return *cmp.Or(c.SamplingInterval, new(defaultSampling)) }
func (c *Config) publishing() time.Duration { return cmp.Or(c.PublishInterval, defaultPublish) }
func (c *Config) repeating() time.Duration  { return *cmp.Or(c.RepeatInterval, new(defaultRepeat)) }

// IsEndpoint reports whether the text is meant as an OPC UA server's address.
func IsEndpoint(text string) bool { return strings.HasPrefix(strings.ToLower(text), Scheme) }

// checkEndpoint never quotes the address, which may hold a password by mistake.
func checkEndpoint(endpoint string) error {
	address, err := url.Parse(endpoint)
	switch {
	case err != nil || !IsEndpoint(endpoint) || address.Hostname() == "":
		return errors.New("endpoint: must be like opc.tcp://192.0.2.10:4840")
	case address.User != nil:
		return errors.New("endpoint: cannot hold a login; set user and password")
	}
	return nil
}
