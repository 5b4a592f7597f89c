package payload

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// Limits on what is remembered between messages. A full cache starts again empty.
const (
	maxCachedTopics     = 16384
	maxCachedTopicBytes = 256
	maxCachedTexts      = 4096
	maxCachedTextBytes  = 128
	// The working memory of fields over largeFieldBytes is given back after keepLargeFor smaller ones.
	largeFieldBytes = 128 << 10
	keepLargeFor    = 100
)

// Decoder reads publishes. It serves one goroutine at a time.
type Decoder struct {
	keyPrefix string
	routes    []*route
	// usual has the routes of the devices/ topics, and other is for all the rest.
	usual        map[Meaning]*route
	other, local *route

	topics map[string]*match
	memory *memory

	// The rest is about the last message.
	message format.Message
	scope   scope
	sampler sampler
	result  Result
	parcel  message.Parcel
	// sender is the device that it is from, as far as that is known.
	sender string
	// hasFields is set once its format has read it.
	hasFields bool
	// keeper has parsed it, and answered is the command that it answers. Either may be nil.
	keeper   format.Keeper
	answered *awaited
	// untilRelease counts down to giving back the memory of a large payload.
	untilRelease int
}

// NewDecoder checks the routes, also against each other, and prepares them.
func NewDecoder(gateway message.Gateway, options Options, routes []Route) (*Decoder, error) {
	d := &Decoder{keyPrefix: gateway.Key() + ".", usual: map[Meaning]*route{}, topics: map[string]*match{}, memory: newMemory()}
	d.release()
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
	d.decode(p, now, false)
	if len(d.memory.answers.byTopic) > 0 {
		d.findAnswer(p, now)
	}
	return &d.result
}

// decode reads a new message, or one that was held back and so has been forwarded already.
func (d *Decoder) decode(p *mqtt.Publish, now message.Time, held bool) *Result {
	m := d.match(p.Topic)
	if m.otherwise != nil && !format.IsBare(p.Payload) {
		m = m.otherwise
	}
	d.begin(m, now)
	in := &d.message
	in.Topic, in.Payload = p.Topic, p.Payload
	in.Repeat, in.Held = p.Dup, held
	in.Received, in.Options = now, &m.formatOptions
	var err error
	isDeletion := p.Retain && len(p.Payload) == 0
	if !isDeletion && !m.unread() {
		err = d.read()
	}
	var parcel *message.Parcel
	if m.Forward != nil && (!held || m.keeper == nil) {
		var failure error
		parcel, failure = d.forward(m, p)
		err = errors.Join(err, failure)
	}
	if err != nil {
		d.result.reset(m.name)
		invalid := d.result.add(input.KindInvalid, d.sender, m.Profile)
		invalid.Reason = strings.ToValidUTF8(err.Error(), "\uFFFD")
		if d.hasFields {
			invalid.Seqs = d.scope.outerSeqs()
		}
	}
	if parcel != nil {
		d.result.add(input.KindForward, "", "").Forward = parcel
	}
	return &d.result
}

// ProfileOf gives the profile that a topic's route names, if any.
func (d *Decoder) ProfileOf(topic string) string { return d.match(topic).Profile }

// begin gives back the memory of an unusual message, and takes up the next one.
func (d *Decoder) begin(m *match, now message.Time) {
	if d.untilRelease > 0 {
		d.untilRelease--
		if d.untilRelease == 0 {
			d.release()
		}
	}
	d.scope.match, d.scope.now = m, now
	d.result.reset(m.name)
	d.sender = m.fixedDevice
	d.keeper, d.answered = nil, nil
	d.hasFields = false
}

// release drops the working memory. The routes' slots still hold serial numbers, so those count on.
func (d *Decoder) release() {
	serial := d.sampler.out.serial
	d.scope = scope{texts: interner{}}
	d.sampler = newSampler(&d.scope)
	d.result.Inputs = nil
	d.sampler.out.serial = serial
}

// parse turns the payload into fields, and chooses the rules for them.
func (d *Decoder) parse() error {
	s := &d.scope
	s.doc.Clear()
	err := s.parser.Parse(&d.message, &s.doc)
	if s.doc.Size() > largeFieldBytes {
		d.untilRelease = keepLargeFor
	}
	s.rules = s.fieldRules
	if s.doc.Grouped {
		s.rules = s.groupRules
	}
	if len(s.known) > format.CachedNames {
		s.forget()
		d.sampler.fields.listed = listing{}
	}
	return err
}

func (d *Decoder) read() (err error) {
	s := &d.scope
	if s.deviceErr != nil {
		return s.deviceErr
	}
	d.keeper = s.keeper
	err = d.parse()
	d.hasFields = err == nil
	if s.format.NamesDevices {
		d.sender = s.doc.Device
	} else if err == nil {
		d.sender, err = s.deviceIn(tape.Root)
	}
	switch {
	case err != nil:
		return err
	case s.As == AsSamples:
		return d.readSamples()
	case d.sender == "":
		return s.noDevice()
	case s.As == AsEvent:
		return s.readEvent(d.sender, &d.result)
	case s.As == AsStatus:
		return s.readStatus(d.sender, &d.result)
	}
	return s.readReply(d.sender, &d.result)
}

// readSamples also takes what the format says about devices that come and go.
func (d *Decoder) readSamples() error {
	s := &d.scope
	d.result.Held = s.doc.Held
	if s.doc.Online {
		d.result.add(input.KindOnline, d.sender, s.Profile)
	}
	for _, device := range s.doc.Offline {
		d.result.add(input.KindOffline, device, s.Profile).Reason = reportedOffline
	}
	err := d.sampler.read(d.sender, &d.result)
	if d.sender == "" && len(d.sampler.out.origins) > 0 {
		d.sender = d.sampler.out.origins[0].device
	}
	if err == nil && len(d.result.Inputs) == 0 && d.sender != "" {
		if seqs := s.outerSeqs(); seqs != nil {
			d.result.add(input.KindOnline, d.sender, s.Profile).Seqs = seqs
		}
	}
	return err
}
