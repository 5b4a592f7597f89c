package aggregate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Defaults for the zero fields of Settings.
const (
	DefaultLiveInterval = time.Second
	DefaultWindow       = time.Minute
	DefaultMaxChannels  = 256

	// defaultHeartbeat applies when only a deadband is set.
	defaultHeartbeat   = time.Minute
	defaultCurveBefore = 5 * time.Second

	day = 24 * time.Hour
)

// defaultCurveAfter is shared by all devices. Nothing writes to it.
var defaultCurveAfter = time.Second

// Settings says how a device's samples are reduced. A zero field means its default.
type Settings struct {
	LiveInterval time.Duration `yaml:"live_interval"`
	// LiveHeartbeat is how often an unchanged value is sent. Up to LiveInterval, every one is.
	LiveHeartbeat time.Duration `yaml:"live_heartbeat"`
	LiveDeadband  []Deadband    `yaml:"live_deadband"`
	Window        time.Duration `yaml:"window"`
	// DisconnectAfter replaces three times the device's usual interval.
	DisconnectAfter Silence  `yaml:"disconnect_after"`
	MaxChannels     int      `yaml:"max_channels"`
	Weighing        Weighing `yaml:"weighing"`
	Alarms          []Alarm  `yaml:"alarms"`
	// States names the labels and channels whose changes give STATE_CHANGED.
	States   []string  `yaml:"states"`
	Counters []Counter `yaml:"counters"`
	// Each sends every reading as READING_TAKEN.
	Each  *bool `yaml:"each"`
	Curve Curve `yaml:"curve"`
}

// Validate checks the settings' own fields. Those of its parts have their own Validate.
func (s *Settings) Validate() error {
	switch {
	case s.LiveInterval != 0 && (s.LiveInterval < 100*time.Millisecond || s.LiveInterval > day):
		return errors.New("live_interval: must be from 100ms to 24h")
	case s.LiveHeartbeat < 0 || s.LiveHeartbeat > day:
		return errors.New("live_heartbeat: must be at most 24h")
	case s.Window != 0 && (s.Window < time.Second || day%s.Window != 0):
		return errors.New("window: must be at least 1s and divide a day evenly, such as 10s, 1m or 15m")
	case s.MaxChannels < 0 || s.MaxChannels > 4096:
		return errors.New("max_channels: must be from 1 to 4096")
	case slices.Contains(s.States, ""):
		return errors.New("states: a field's name is empty")
	}
	if name, found := repeated(s.Alarms, Alarm.name); found {
		return fmt.Errorf("alarms: two are called %q; give each its own name", name)
	}
	if name, found := repeated(s.Counters, func(c Counter) string { return c.Channel }); found {
		return fmt.Errorf("counters: %q is listed twice", name)
	}
	if name, found := repeated(s.States, strings.Clone); found {
		return fmt.Errorf("states: %q is listed twice", name)
	}
	return nil
}

func repeated[T any](items []T, nameOf func(T) string) (string, bool) {
	seen := map[string]bool{}
	for _, item := range items {
		name := nameOf(item)
		if seen[name] {
			return name, true
		}
		seen[name] = true
	}
	return "", false
}

// Over lays the fields that s sets over base. A list, even an empty one, replaces base's whole.
func (s Settings) Over(base Settings) Settings {
	return Settings{
		LiveInterval:    cmp.Or(s.LiveInterval, base.LiveInterval),
		LiveHeartbeat:   cmp.Or(s.LiveHeartbeat, base.LiveHeartbeat),
		LiveDeadband:    listOver(s.LiveDeadband, base.LiveDeadband),
		Window:          cmp.Or(s.Window, base.Window),
		DisconnectAfter: cmp.Or(s.DisconnectAfter, base.DisconnectAfter),
		MaxChannels:     cmp.Or(s.MaxChannels, base.MaxChannels),
		Weighing:        s.Weighing.over(base.Weighing),
		Alarms:          listOver(s.Alarms, base.Alarms),
		States:          listOver(s.States, base.States),
		Counters:        listOver(s.Counters, base.Counters),
		Each:            cmp.Or(s.Each, base.Each),
		Curve: Curve{
			Alarms:    cmp.Or(s.Curve.Alarms, base.Curve.Alarms),
			Weighings: cmp.Or(s.Curve.Weighings, base.Curve.Weighings),
			Before:    cmp.Or(s.Curve.Before, base.Curve.Before),
			After:     cmp.Or(s.Curve.After, base.Curve.After),
		},
	}
}

func listOver[T any](list, base []T) []T {
	if list == nil {
		return base
	}
	return list
}

// WithDefaults fills in the defaults that do not depend on a device's readings.
func (s Settings) WithDefaults() Settings {
	if len(s.LiveDeadband) > 0 {
		s.LiveHeartbeat = cmp.Or(s.LiveHeartbeat, defaultHeartbeat)
	}
	return s.Over(Settings{
		LiveInterval: DefaultLiveInterval,
		Window:       DefaultWindow,
		MaxChannels:  DefaultMaxChannels,
		Weighing:     Weighing{Rule: RuleHighest},
		Curve:        Curve{Before: defaultCurveBefore, After: &defaultCurveAfter},
	})
}

func isOn(flag *bool) bool { return flag != nil && *flag }

// Silence is how long a device may be quiet: a duration, or Never.
type Silence time.Duration

// Never means that no silence disconnects the device.
const Never Silence = -1

// UnmarshalText reads a duration or "never".
func (s *Silence) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "never") {
		*s = Never
		return nil
	}
	length, err := time.ParseDuration(string(text))
	if err != nil || length < time.Second || length > 366*day {
		return fmt.Errorf("%.40q must be never, or a duration from 1s to a year, such as 30s or 15m", text)
	}
	*s = Silence(length)
	return nil
}

// converted gives a setting in a unit, or nil if it is not set or cannot be converted.
func converted(setting *message.Quantity, unit string) *message.Decimal {
	if setting == nil {
		return nil
	}
	value, ok := setting.In(unit)
	if !ok {
		return nil
	}
	return &value
}

// exceeds reports whether both settings are set, can be compared, and a is the larger.
func exceeds(a, b *message.Quantity) bool {
	if a == nil || b == nil || (a.Unit == "") != (b.Unit == "") {
		return false
	}
	return converted(a, b.Unit).Cmp(b.Value) > 0
}
