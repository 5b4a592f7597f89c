package payload

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// Limits on what is remembered between messages. A full cache starts again empty.
const (
	maxCachedTopics     = 16384
	maxCachedTopicBytes = 256
	maxCachedRules      = 4096
	maxCachedTexts      = 4096
	maxCachedTextBytes  = 128
	// The working memory of a payload over largePayloadBytes is given back after keepLargeFor smaller ones.
	largePayloadBytes = 32 << 10
	keepLargeFor      = 100
)

// Decoder reads publishes. It serves one goroutine at a time.
type Decoder struct {
	keyPrefix string
	routes    []*route
	// usual has the routes of the devices/ topics, and other is for all the rest.
	usual        map[Meaning]*route
	other, local *route

	parsers map[*format.Format]format.Parser
	topics  map[string]*match
	scope   scope
	sampler sampler
	message format.Message
	result  Result
	parcel  message.Parcel
	// untilRelease counts down to giving back the memory of a large payload.
	untilRelease int
}

// match is a route with one topic's levels filled into its templates.
type match struct {
	*route
	parser                          format.Parser
	device, channel, eventType, key template
	// fixedDevice is the device if the topic settles it, and deviceErr says why that name will not do.
	fixedDevice string
	deviceErr   error
	// fixedKey is the routing key if the topic settles it.
	fixedKey string
	// otherwise is the match for the payloads that an OnlyBare route leaves.
	otherwise *match
}

// NewDecoder checks the routes, also against each other, and prepares them.
func NewDecoder(gateway message.Gateway, options Options, routes []Route) (*Decoder, error) {
	d := &Decoder{keyPrefix: gateway.Key() + ".", usual: map[Meaning]*route{}, topics: map[string]*match{}}
	d.release()
	d.parsers = map[*format.Format]format.Parser{}
	for _, known := range formats {
		d.parsers[known] = known.New()
	}
	var err error
	builtIn := func(name string, config Route) *route {
		compiled, failure := compile(config, options)
		if failure != nil {
			err = fmt.Errorf("payload.%w", failure)
			return nil
		}
		compiled.name = name
		return compiled
	}
	d.other = builtIn("no route: forwarded as it is", Route{Topic: "#", As: AsForward})
	d.local = builtIn("the agent's own topic", Route{Topic: "#", As: AsLocal})
	for _, level := range slices.Sorted(maps.Keys(deviceTopics)) {
		if topic := "devices/{device}/" + level; deviceTopics[level] != AsLocal {
			d.usual[deviceTopics[level]] = builtIn("built in: "+topic, Route{Topic: topic})
		}
	}
	if err != nil {
		return nil, err
	}
	d.usual[AsLocal] = d.local
	d.routes, err = compileAll(routes, options)
	return d, err
}

func compileAll(routes []Route, options Options) ([]*route, error) {
	var all []*route
	for i, config := range routes {
		compiled, err := compile(config, options)
		if err != nil {
			return nil, fmt.Errorf("routes[%d].%w", i, err)
		}
		for _, earlier := range all {
			if !earlier.OnlyBare && earlier.filter.covers(compiled.filter) {
				return nil, fmt.Errorf("routes[%d].topic: is never reached, as %s comes first and takes all its topics; move this route above that one, or merge them",
					i, earlier.Topic)
			}
		}
		compiled.name = fmt.Sprintf("routes[%d]: %s", i, config.Topic)
		all = append(all, compiled)
	}
	return all, nil
}

// Decode gives the meaning of a publish received at now. The Result is reused by the next call.
func (d *Decoder) Decode(p *mqtt.Publish, now message.Time) *Result {
	m := d.match(p.Topic)
	if m.otherwise != nil && !format.IsBare(p.Payload) {
		m = m.otherwise
	}
	d.result = Result{Route: m.name, Profile: m.Profile, Device: m.fixedDevice}
	d.prepare(m, p.Payload, now)
	var err error
	deletion := p.Retain && len(p.Payload) == 0
	if !deletion && !m.unread() {
		err = d.read()
	}
	if m.Forward != nil {
		err = errors.Join(err, d.forward(m, p))
	}
	if err != nil {
		d.result = Result{
			Route: m.name, Profile: m.Profile, Kind: KindInvalid, Device: d.result.Device,
			Reason: strings.ToValidUTF8(err.Error(), "\uFFFD"), Forward: d.result.Forward,
		}
	}
	return &d.result
}

// prepare gives back the memory of an unusual message, and takes up the next one.
func (d *Decoder) prepare(m *match, payload []byte, now message.Time) {
	if len(payload) > largePayloadBytes {
		d.untilRelease = keepLargeFor
	} else if d.untilRelease > 0 {
		d.untilRelease--
		if d.untilRelease == 0 {
			d.release()
		}
	}
	d.scope.match, d.scope.now = m, now
	d.message = format.Message{Payload: payload, Options: &m.formatOptions}
}

// release drops the working memory. The routes' slots still hold serial numbers, so those count on.
func (d *Decoder) release() {
	serial := d.sampler.out.serial
	d.scope = scope{texts: interner{}}
	d.sampler = newSampler(&d.scope, &d.result)
	d.sampler.out.serial = serial
}

// parse turns the payload into fields, and chooses the rules for them.
func (d *Decoder) parse() error {
	s := &d.scope
	s.doc.Clear()
	err := s.parser.Parse(&d.message, &s.doc)
	s.rules = s.fieldRules
	if s.doc.Grouped {
		s.rules = s.groupRules
	}
	if len(s.known) > maxCachedRules {
		s.forget()
	}
	return err
}

func (d *Decoder) read() (err error) {
	s := &d.scope
	if s.deviceErr != nil {
		return s.deviceErr
	}
	if err := d.parse(); err != nil {
		return err
	}
	d.result.Device, err = s.deviceIn(tape.Root)
	switch {
	case err != nil:
		return err
	case s.As == AsSamples:
		return d.sampler.read()
	case d.result.Device == "":
		return s.noDevice()
	case s.As == AsEvent:
		return s.readEvent(&d.result)
	case s.As == AsStatus:
		return s.readStatus(&d.result)
	}
	return s.readReply(&d.result)
}

func (d *Decoder) match(topic string) *match {
	if known, ok := d.topics[topic]; ok {
		return known
	}
	levels := strings.Split(topic, "/")
	m := d.bind(d.routeFor(topic, levels, true), levels)
	if m.OnlyBare {
		m.otherwise = d.bind(d.routeFor(topic, levels, false), levels)
	}
	if len(topic) <= maxCachedTopicBytes {
		if len(d.topics) >= maxCachedTopics {
			clear(d.topics)
		}
		d.topics[topic] = m
	}
	return m
}

func (d *Decoder) bind(r *route, levels []string) *match {
	m := &match{
		route:     r,
		parser:    d.parsers[r.format],
		device:    r.device.bind(levels, verbatim, "/"),
		channel:   r.channel.bind(levels, verbatim, "."),
		eventType: r.eventType.bind(levels, verbatim, "/"),
	}
	if r.Forward != nil {
		d.bindKey(m, levels)
	}
	if m.device != nil && !m.device.readsPayload() {
		m.deviceErr = checkDevice(m.device[0].text)
		if m.deviceErr == nil {
			m.fixedDevice = strings.Clone(m.device[0].text)
		}
	}
	return m
}

func (d *Decoder) routeFor(topic string, levels []string, bare bool) *route {
	usual := usualMeaning(levels)
	for _, r := range d.routes {
		passesOver := (usual != "" && r.filter.startsWild()) || (r.OnlyBare && !bare)
		if !passesOver && mqtt.Match(r.filter.plain, topic) {
			return r
		}
	}
	switch {
	case usual != "":
		return d.usual[usual]
	case strings.HasPrefix(topic, mqtt.LiveTopicPrefix):
		return d.local
	}
	return d.other
}

func checkDevice(name string) error {
	if name == message.GatewaySubject {
		return fmt.Errorf("the device name %s stands for the gateway itself; choose another", name)
	}
	return checkKeyLevel("device name", name, message.MaxDeviceBytes)
}

// checkKeyLevel checks text that becomes one level of a routing key.
func checkKeyLevel(what, text string, limit int) error {
	switch {
	case text == "":
		return fmt.Errorf("the %s is empty", what)
	case len(text) > limit || len(message.EscapeLevel(text)) > limit:
		return fmt.Errorf("the %s %.40q is over the limit of %d bytes, in which . * # and %% count as three", what, text, limit)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("the %s %q has a control character or is not UTF-8", what, text)
	}
	return nil
}

// interner gives the same string for the same bytes, so that a repeated text is not allocated again.
type interner map[string]string

func (known interner) text(raw []byte) string {
	if len(raw) == 0 || len(raw) > maxCachedTextBytes {
		return string(raw)
	}
	text, ok := known[string(raw)]
	if !ok {
		if len(known) >= maxCachedTexts {
			clear(known)
		}
		text = string(raw)
		known[text] = text
	}
	return text
}
