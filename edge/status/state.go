package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
	"github.com/weighbridge-io/weighbridge/scales"
)

const (
	// errorsShown is for how long an unreadable message or frame counts against its device.
	errorsShown = time.Minute
	// A connected device is quiet after quietIntervals of its usual interval with no sample, and at least minQuiet.
	quietIntervals = 3
	minQuiet       = 5 * time.Second
)

// Level is how much attention a State needs.
type Level string

// The levels. A device is in trouble at LevelBad and LevelWarn.
const (
	LevelBad   Level = "bad"
	LevelWarn  Level = "warn"
	LevelQuiet Level = "quiet"
	LevelGood  Level = "good"
)

// State is how a device is doing. The page, the terminal, the metrics and the health reports all show this one.
type State struct {
	// Summary is one word, or "alarm" and the alarm's name.
	Summary string `json:"state"`
	Level   Level  `json:"level"`
	// Reason is set unless the level is good. ReasonSeconds, if known, is how long ago it arose.
	Reason        string `json:"reason,omitempty"`
	ReasonSeconds *int64 `json:"reasonseconds,omitempty"`
}

// InTrouble reports whether someone should look at the device.
func (s State) InTrouble() bool { return s.Level == LevelBad || s.Level == LevelWarn }

// word is Summary without an alarm's name.
func (s State) word() string {
	word, _, _ := strings.Cut(s.Summary, " ")
	return word
}

// urgency orders devices, lowest first. Those that are gone come last of those in trouble, as a
// gateway may know hundreds that will never return.
func (s State) urgency() int {
	switch {
	case s.word() == "alarm":
		return 0
	case s.Summary == "disconnected":
		return 3
	case s.Level == LevelBad:
		return 1
	case s.Level == LevelWarn:
		return 2
	}
	return 4
}

func (s State) trouble(device string) message.DeviceTrouble {
	const maxReasonChars = 200
	return message.DeviceTrouble{Device: device, State: s.Summary, Reason: fmt.Sprintf("%.*s", maxReasonChars, s.Reason), ReasonSeconds: s.ReasonSeconds}
}

// stateOf takes a nil link for a device that the gateway does not read itself.
func stateOf(device *pipeline.DeviceStatus, link *scales.Status, now message.Time) State {
	cause, invalidAt := device.LastInvalid, device.InvalidAt
	if link != nil && link.InvalidAt > invalidAt {
		cause, invalidAt = link.LastInvalid, link.InvalidAt
	}
	hasFreshErrors := invalidAt != 0 && now.Std().Sub(invalidAt.Std()) < errorsShown
	// Only what is unreadable has come since it was given up for gone.
	onlyErrors := !device.Connected && invalidAt > device.GoneAt
	if link != nil {
		onlyErrors = !device.Connected && hasFreshErrors && len(link.Problems) == 0
	}
	switch {
	case onlyErrors, device.Connected && hasFreshErrors && isQuiet(device):
		return State{"unreadable", LevelBad, cause, secondsSince(invalidAt, now)}
	case !device.Connected:
		return State{"disconnected", LevelBad, whyGone(device, link), secondsSince(device.GoneAt, now)}
	case len(device.Alarms) > 0:
		return alarmState(&device.Alarms[0], now)
	case device.Condition != "":
		return State{Summary: string(device.Condition), Level: LevelBad, Reason: "the scale reports " + string(device.Condition) + ", and no weight"}
	case len(device.Problems) > 0:
		return State{Summary: "problem", Level: LevelWarn, Reason: device.Problems[0].Text}
	case hasFreshErrors:
		return State{"errors", LevelWarn, cause, secondsSince(invalidAt, now)}
	case device.AgeSeconds != nil && isQuiet(device):
		return State{"quiet", LevelQuiet, "no sample since the one shown", new(int64(*device.AgeSeconds))}
	case device.Stable == nil:
		return State{Summary: "connected", Level: LevelGood}
	case *device.Stable:
		return State{Summary: "stable", Level: LevelGood}
	}
	return State{Summary: "moving", Level: LevelGood}
}

func isQuiet(device *pipeline.DeviceStatus) bool {
	if device.AgeSeconds == nil {
		return true
	}
	patience := minQuiet.Seconds()
	if device.Rate > 0 {
		patience = max(patience, quietIntervals/device.Rate)
	}
	return *device.AgeSeconds > patience
}

func whyGone(device *pipeline.DeviceStatus, link *scales.Status) string {
	if link != nil && len(link.Problems) > 0 {
		return link.Problems[0].Text
	}
	return cmp.Or(device.Gone, "not heard since the agent started")
}

func alarmState(alarm *message.Alarm, now message.Time) State {
	limit := strings.TrimSpace(alarm.Limit.String() + " " + alarm.Unit)
	reason := fmt.Sprintf("%s went %s %s, and reached %s", alarm.Channel, alarm.Side, limit, alarm.Peak)
	return State{"alarm " + alarm.Alarm, LevelBad, reason, secondsSince(alarm.Since, now)}
}

// secondsSince gives nil for no time.
func secondsSince(then, now message.Time) *int64 {
	if then == 0 {
		return nil
	}
	return new(max(int64(now.Std().Sub(then.Std()).Seconds()), 0))
}
