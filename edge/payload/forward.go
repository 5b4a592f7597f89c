package payload

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// Headers for the MQTT properties that have no AMQP property, or do not fit theirs.
const (
	HeaderContentType   = "content-type"
	HeaderCorrelation   = "correlation-data-base64"
	HeaderResponseTopic = "response-topic"
)

// Forward sends a message's bytes to an exchange. In YAML a lone name stands for {exchange: name}.
type Forward struct {
	// Exchange is message.ExchangeMQTT by default. Any other must exist already.
	Exchange string `yaml:"exchange"`
	// Key is a template for what follows <site>.<gateway>. in the routing key, by default {topic}.
	Key string `yaml:"key"`
}

// UnmarshalText reads the short form, where true stands for the default exchange.
func (f *Forward) UnmarshalText(text []byte) error {
	switch {
	case isAnyOf(text, "true", "yes", "on"):
	case isAnyOf(text, "false", "no", "off"):
		return errors.New("leave this out to forward nothing, and write `as: local` to keep the topic on the gateway")
	default:
		f.Exchange = string(text)
	}
	return nil
}

var exchangeName = lazyPattern(`^[\w.:/-]*$`)

func (f *Forward) check() error {
	switch {
	case len(f.Exchange) > message.MaxShortString || !exchangeName().MatchString(f.Exchange):
		return errors.New("forward.exchange: must be a fixed name of at most 255 letters, digits and _ . : / -")
	case f.Exchange == "amq.default" || strings.HasPrefix(f.Exchange, "amq.rabbitmq."):
		return fmt.Errorf("forward.exchange: %s is RabbitMQ's own; name an exchange of yours", f.Exchange)
	case strings.HasPrefix(f.Exchange, "weighbridge.") && f.Exchange != message.ExchangeMQTT:
		return fmt.Errorf("forward.exchange: %s is kept for the agent's own messages; use %s or an exchange of yours", f.Exchange, message.ExchangeMQTT)
	case strings.ContainsAny(f.Key, "*#"):
		return errors.New("forward.key: a routing key has no wildcards; name a level in the topic, and write its {name} here")
	}
	return nil
}

func (d *Decoder) bindKey(m *match, levels []string) {
	key := m.route.key
	if key == nil {
		key = template{{rest: true}}
	}
	m.key = key.bind(levels, message.EscapeLevel, ".")
	if !m.key.readsPayload() {
		m.fixedKey = shorten(d.keyPrefix + m.key[0].text)
	}
}

// forward gives the parcel for a publish, or nil for a deletion that has no key.
func (d *Decoder) forward(m *match, p *mqtt.Publish) (*message.Parcel, error) {
	key := m.fixedKey
	if key == "" {
		if len(p.Payload) == 0 && p.Retain {
			return nil, nil
		}
		var err error
		if key, err = d.keyFromPayload(m); err != nil {
			return nil, err
		}
	}
	parcel := &d.parcel
	*parcel = message.Parcel{
		Exchange: cmp.Or(m.Forward.Exchange, message.ExchangeMQTT), Key: key, Body: p.Payload,
		Partition: message.PartitionOf(cmp.Or(d.sender, p.Topic)),
		Headers:   append(parcel.Headers[:0], message.Header{Name: message.HeaderTopic, Value: p.Topic}),
	}
	if err := addProperties(parcel, p); err != nil {
		return nil, err
	}
	return parcel, nil
}

func (d *Decoder) keyFromPayload(m *match) (string, error) {
	s := &d.scope
	if err := d.parse(); err != nil {
		return "", fmt.Errorf("the route's `forward.key:` needs a field: %w", err)
	}
	var absent string
	s.expanded, absent = m.key.expand(append(s.expanded[:0], d.keyPrefix...), &s.doc.Doc, tape.Root, message.EscapeLevel)
	if absent != "" {
		return "", absentField("forward.key", absent)
	}
	return shorten(s.texts.text(s.expanded)), nil
}

// headerOverhead is what AMQP adds to each header: two lengths and a type.
const headerOverhead = 6

func addProperties(parcel *message.Parcel, p *mqtt.Publish) error {
	size := len(message.HeaderTopic) + len(p.Topic) + headerOverhead
	add := func(name, value string) {
		parcel.Headers = append(parcel.Headers, message.Header{Name: name, Value: value})
		size += len(name) + len(value) + headerOverhead
	}
	if len(p.ContentType) <= message.MaxShortString {
		parcel.ContentType = p.ContentType
	} else {
		add(HeaderContentType, p.ContentType)
	}
	if data := p.CorrelationData; len(data) <= message.MaxShortString && utf8.Valid(data) && !strings.Contains(string(data), "\x00") {
		parcel.CorrelationID = string(data)
	} else {
		add(HeaderCorrelation, base64.StdEncoding.EncodeToString(data))
	}
	if p.ResponseTopic != "" {
		add(HeaderResponseTopic, p.ResponseTopic)
	}
	// MQTT lets a name repeat, and AMQP does not.
	uses := map[string]int{}
	for _, property := range p.UserProperties {
		if size > message.MaxHeaderBytes {
			break
		}
		name := property.Name
		uses[name]++
		for uses[name] > 1 {
			name = fmt.Sprintf("%s#%d", name, uses[name])
			uses[name]++
		}
		add(shorten(message.HeaderPropertyPrefix+name), property.Value)
	}
	if size > message.MaxHeaderBytes {
		return fmt.Errorf("the topic and properties are over the limit of %d bytes for a forwarded message", message.MaxHeaderBytes)
	}
	return nil
}

// shorten fits text into an AMQP short string, ending it in a hash of the whole if it is too long.
func shorten(text string) string {
	if len(text) <= message.MaxShortString {
		return text
	}
	hash := fmt.Sprintf("~%016x", xxhash.Sum64String(text))
	return strings.ToValidUTF8(text[:message.MaxShortString-len(hash)], "") + hash
}
