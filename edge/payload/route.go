package payload

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/timestamp"
)

// Route says what the messages on some topics mean. The first route that matches applies.
//
// A field is named by its path: the keys that lead to it, joined by dots. A template is text with
// {names} from Topic, and {payload.path} for a field.
type Route struct {
	// Topic is an MQTT filter, in which {name} is a named + and a last {name...} a named #.
	Topic string `yaml:"topic"`
	// As is by default what the last level of a devices/ topic says, else samples.
	As     Meaning `yaml:"as"`
	Format Format  `yaml:"format"`
	// OnlyBare leaves payloads that are JSON objects or arrays to the routes below.
	OnlyBare bool `yaml:"only_bare"`
	// Device is a template, by default {device}.
	Device string `yaml:"device"`
	// Profile names the settings that reduce these devices' samples.
	Profile string   `yaml:"profile"`
	Forward *Forward `yaml:"forward"`
	// Type is a template for an event's type. By default that is its field "type".
	Type string `yaml:"type"`
	// Commands says, by their types, how commands reach these devices.
	Commands map[string]Command `yaml:"commands"`
	// Rebirth, if it is false, keeps the agent from asking Sparkplug nodes for their births.
	Rebirth *bool `yaml:"rebirth"`

	Mapping `yaml:",inline"`
	Options `yaml:",inline"`
}

// Mapping says where in a payload its samples are.
type Mapping struct {
	// Samples is the path of the sample or of an array of them. It may lead through arrays.
	Samples string `yaml:"samples"`
	// Columns names the positions of a row: a line of text or a JSON array.
	Columns []string `yaml:"columns"`
	// Separator divides a line into Columns. It is ";" by default.
	Separator string `yaml:"separator"`
	// Channel is a template for the name of a bare value or of the field Value, by default {channel}.
	Channel string `yaml:"channel"`
	// Value is the path of the reading in an item that Channel names. Its other fields are not read.
	Value string `yaml:"value"`
	// Unit stands in where a sample names none.
	Unit string `yaml:"unit"`
	// Quality is the path of a field that must be one of Good, or the sample's values are missing.
	Quality string   `yaml:"quality"`
	Good    []string `yaml:"good"`
	// Fields picks fields, by their new names. Unless KeepOthers is set, only they and Labels are read.
	Fields     map[string]Field `yaml:"fields"`
	KeepOthers bool             `yaml:"keep_others"`
	// AllowEmpty lets a message without any reading go, which would otherwise be invalid.
	AllowEmpty bool `yaml:"allow_empty"`
}

// Meaning is what a route takes its messages for.
type Meaning string

// The meanings. AsForward and AsLocal leave the payload unread.
const (
	AsSamples Meaning = "samples"
	AsEvent   Meaning = "event"
	AsStatus  Meaning = "status"
	AsReply   Meaning = "reply"
	AsForward Meaning = "forward"
	AsLocal   Meaning = "local"
)

// deviceTopics gives the meaning of devices/<id>/<level>.
var deviceTopics = map[string]Meaning{"raw": AsSamples, "event": AsEvent, "status": AsStatus, "reply": AsReply, "cmd": AsLocal}

// UnmarshalText reads a meaning in any letter case.
func (m *Meaning) UnmarshalText(text []byte) error {
	*m = Meaning(strings.ToLower(string(text)))
	if !slices.Contains([]Meaning{AsSamples, AsEvent, AsStatus, AsReply, AsForward, AsLocal}, *m) {
		return fmt.Errorf("%q is not one of samples, event, status, reply, forward, local", text)
	}
	return nil
}

// Filter is the route's topic as an MQTT filter, or "" if it is none.
func (r *Route) Filter() string {
	parsed, _ := parseFilter(r.Topic) // Validate reports the mistake.
	return parsed.plain
}

// Validate checks the route by itself. Each error starts with the key at fault.
func (r *Route) Validate() error {
	_, err := compile(*r, Options{})
	return err
}

// route is a Route made ready for use.
type route struct {
	Route
	// name describes the route to a person.
	name                            string
	filter                          filter
	device, channel, eventType, key template
	format                          *format.Format
	formatOptions                   format.Options
	times                           timestamp.Reader
	// groupRules is for payloads that name their readings, and fieldRules for all others.
	fieldRules, groupRules *rules
}

func compile(config Route, base Options) (*route, error) {
	config.Options = config.over(base)
	r := &route{Route: config, format: cmp.Or(config.Format.chosen, formats[0])}
	var err error
	if r.filter, err = parseFilter(r.Topic); err != nil {
		return nil, fmt.Errorf("topic: %w", err)
	}
	for _, step := range []func() error{r.Options.Validate, r.compileTemplates, r.settleMeaning, r.checkUse, r.checkMapping, r.checkCommands} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	r.fieldRules, r.groupRules = newRules(&r.Route, false), newRules(&r.Route, true)
	r.times = timestamp.Reader{Zone: r.Timezone, Layout: r.TimeLayout, Unit: r.TimeUnit}
	r.formatOptions = format.Options{
		Columns: r.Columns, Separator: r.Separator, Unit: r.Unit,
		DetectSenML: r.As == AsSamples && r.Format.chosen != &format.JSON && r.channel == nil && r.Samples == "",
		Weighing:    []string{r.pathOf(message.ChannelWeight), r.pathOf("stable")},
		Context:     slices.Clone(r.Labels),
		NoRequests:  r.Rebirth != nil && !*r.Rebirth, CheckDevice: input.CheckDevice,
	}
	for name, field := range r.Fields {
		if field.Label || reservedRole(name) == roleUnit {
			r.formatOptions.Context = append(r.formatOptions.Context, cmp.Or(field.From, name))
		}
	}
	return r, nil
}

// pathOf is the path of the field that gets this name.
func (r *route) pathOf(name string) string {
	for picked, field := range r.Fields {
		if strings.EqualFold(picked, name) {
			return cmp.Or(field.From, picked)
		}
	}
	return name
}

func (r *route) compileTemplates() error {
	if r.format.NamesDevices && r.Device != "" {
		return fmt.Errorf("device: %s names its own devices; remove this", r.format.Name)
	}
	if r.Device == "" && r.filter.has("device") && !r.format.NamesDevices {
		r.Device = "{device}"
	}
	var err error
	parse := func(key, text string) template {
		parsed, failure := parseTemplate(text, r.filter)
		if failure != nil && err == nil {
			err = fmt.Errorf("%s: %w", key, failure)
		}
		return parsed
	}
	r.device, r.channel = parse("device", r.Device), parse("channel", r.Channel)
	r.eventType = parse("type", r.Type)
	if r.Channel == "" && r.filter.has("channel") {
		r.channel = parse("channel", "{channel}")
	}
	if r.Device == "" && r.filter.deviceTopic() != "" {
		r.device = template{{level: 1}}
	}
	if r.Forward != nil {
		r.key = parse("forward.key", r.Forward.Key)
		if err == nil {
			err = r.Forward.check()
		}
	}
	return err
}

func (r *route) settleMeaning() error {
	switch usual := r.filter.deviceTopic(); {
	case r.As != "":
	case usual != "":
		r.As = usual
	case r.Type != "":
		r.As = AsEvent
	case r.Forward == nil:
		r.As = AsSamples
	case r.device == nil && !r.format.NamesDevices:
		r.As = AsForward
	default:
		return errors.New("forward: add `as: samples` to reduce these messages too, or `as: forward` to only forward them")
	}
	if r.As == AsForward && r.Forward == nil {
		r.Forward = &Forward{}
	}
	return nil
}

// checkUse refuses settings that the route's meaning would ignore, and asks for those that it needs.
func (r *route) checkUse() error {
	for field, value := range reflect.ValueOf(r.Mapping).Fields() {
		if r.As != AsSamples && !value.IsZero() {
			return fmt.Errorf("%s: applies only to samples; remove it, or write `as: samples`", field.Tag.Get("yaml"))
		}
	}
	switch {
	case r.As != AsSamples && r.format.NamesReadings:
		return fmt.Errorf("format: %s applies only to samples; remove it, or write `as: samples`", r.format.Name)
	case r.As == AsLocal && r.Forward != nil:
		return errors.New("forward: a local topic is not forwarded; remove either this or `as: local`")
	case r.As != AsEvent && r.Type != "":
		return errors.New("type: applies only to events; remove it, or write `as: event`")
	case r.unread() && r.Profile != "":
		return errors.New("profile: applies only to messages that are read; remove it, or write `as: samples`")
	case r.Rebirth != nil && !r.format.NamesDevices:
		return errors.New("rebirth: applies only to `format: sparkplug`; remove it")
	case !r.unread() && r.device == nil && !r.format.NamesDevices:
		return errors.New("topic: names no device; write {device} in place of a level, or add `device:` with a name or a field such as \"{payload.id}\"")
	}
	if name, fixed := r.device.fixed(); fixed {
		if err := input.CheckDevice(name); err != nil {
			return fmt.Errorf("device: %w", err)
		}
	}
	if name, fixed := r.eventType.fixed(); fixed {
		if err := checkEventType(name); err != nil {
			return fmt.Errorf("type: %w", err)
		}
	}
	return nil
}

func (r *route) unread() bool { return r.As == AsForward || r.As == AsLocal }

func (r *route) checkMapping() error {
	switch {
	case r.format.NamesReadings && (r.Samples != "" || r.Columns != nil || r.Value != "" || r.Quality != "" || r.channel != nil):
		return fmt.Errorf("format: %s names its own channels; remove samples, columns, channel, value and quality", r.format.Name)
	case r.Value != "" && r.channel == nil:
		return errors.New("value: needs `channel:` with its name, such as weight or \"{payload.name}\"")
	case r.Separator != "" && r.Columns == nil:
		return errors.New("separator: needs `columns:` with a name for each position")
	case r.Separator != "" && (utf8.RuneCountInString(r.Separator) != 1 || strings.ContainsAny(r.Separator, "\"\r\n\x00\uFFFD")):
		return errors.New(`separator: must be one character, such as ";", "," or "\t"`)
	case r.Quality != "" && len(r.Good) == 0:
		return errors.New("quality: needs `good:` with the values that mean a sound reading")
	case r.Quality == "" && r.Good != nil:
		return errors.New("good: needs `quality:` with the field that holds these values")
	case r.KeepOthers && len(r.Fields) == 0:
		return errors.New("keep_others: needs `fields:`; without that every field is kept")
	case len(r.Unit) > MaxUnitBytes:
		return fmt.Errorf("unit: is over the limit of %d bytes", MaxUnitBytes)
	}
	for i, column := range r.Columns {
		if slices.Contains(r.Columns[:i], column) && !slices.Contains(r.Ignore, column) {
			return fmt.Errorf("columns: %q is there twice; rename one", column)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Fields)) {
		if err := r.Fields[name].check(name); err != nil {
			return fmt.Errorf("fields.%s: %w", name, err)
		}
	}
	return nil
}
