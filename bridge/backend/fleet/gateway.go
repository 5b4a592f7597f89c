package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// usualInterval stands in for the report interval of a gateway that was never heard.
	usualInterval = 30 * time.Second
	missedReports = 3
	// A gateway that keeps up has a few messages of each device on their way. More than both of these is a backlog.
	backlogMessages  = 1000
	backlogPerDevice = 10
)

// State is the gravest thing that holds for a gateway.
type State string

// The states, from the gravest.
const (
	StateSilent  State = "silent"
	StateAlarm   State = "alarm"
	StateProblem State = "problem"
	StateBacklog State = "backlog"
	StateDevices State = "devices"
	StateConfig  State = "config"
	// StateUnknown is for a gateway that is overdue while we have not listened for long enough to blame it.
	StateUnknown State = "unknown"
	StateOK      State = "ok"
)

var states = []State{StateSilent, StateAlarm, StateProblem, StateBacklog, StateDevices, StateConfig, StateUnknown, StateOK}

func (s State) rank() int { return slices.Index(states, s) }

// InTrouble reports whether someone should look at the gateway.
func (s State) InTrouble() bool { return s.rank() < StateUnknown.rank() }

// Gateway is one line of the List.
type Gateway struct {
	Site    string `json:"site"`
	Gateway string `json:"gateway"`
	State   State  `json:"state"`
	// Reason is the state in words. It is empty for StateOK.
	Reason string `json:"reason,omitempty"`
	// LastHeard is when Health arrived. Both are unset for a gateway that was never heard.
	LastHeard message.Time           `json:"lastheard,omitempty"`
	Health    *message.GatewayHealth `json:"health,omitempty"`
	// Config says whether the newest settings that were pushed to it are in effect.
	Config message.ConfigStanding `json:"config"`
}

// describe takes how long we have listened without a break, up to now.
func describe(name message.Gateway, report history.HealthReport, pushed, now message.Time, listened time.Duration) Gateway {
	gateway := Gateway{Site: name.Site, Gateway: name.Name, LastHeard: report.Heard, Config: message.StandingOf(report.Health.Config, pushed)}
	if report.Health.Problems == nil {
		report.Health.Problems = []message.Problem{}
	}
	if report.Heard != 0 {
		gateway.Health = &report.Health
	}
	interval := cmp.Or(time.Duration(report.Health.IntervalSeconds)*time.Second, usualInterval)
	overdue := now.Sub(report.Heard) > missedReports*interval
	switch {
	case !overdue:
		gateway.State, gateway.Reason = stateOf(report.Health, gateway.Config)
	case listened < interval*3/2:
		gateway.State, gateway.Reason = StateUnknown, "no recent report is known"
	default:
		gateway.State, gateway.Reason = StateSilent, "it sends no reports: it is off, or cannot reach RabbitMQ"
	}
	return gateway
}

func stateOf(health message.GatewayHealth, config message.ConfigStanding) (state State, reason string) {
	behind := health.Backlog > max(backlogMessages, backlogPerDevice*uint64(health.Devices))
	filling := health.BufferLimit > 0 && health.BufferBytes > health.BufferLimit/2
	switch {
	case health.Alarms > 0:
		return StateAlarm, listDevices(alarmsOf(health), health.Alarms, "alarm")
	case len(health.Problems) > 0:
		return StateProblem, health.Problems[0].Text
	case filling:
		return StateBacklog, fmt.Sprintf("its buffer is %d%% full", 100*health.BufferBytes/health.BufferLimit)
	case behind:
		return StateBacklog, humanize.Comma(int64(health.Backlog)) + " messages wait on it"
	case health.Troubled > 0:
		return StateDevices, listDevices(health.Trouble, health.Troubled, "device")
	case config == message.StandingPending:
		return StateConfig, "it has not applied the newest push"
	case config == message.StandingRefused:
		return StateConfig, "it refused the newest push"
	}
	return StateOK, ""
}

// alarmsOf gives the alarms that a report names. An older agent names them only as its devices' states.
func alarmsOf(health message.GatewayHealth) []message.DeviceTrouble {
	if len(health.Standing) > 0 || health.Alarms == 0 {
		return health.Standing
	}
	return slices.DeleteFunc(slices.Clone(health.Trouble), func(one message.DeviceTrouble) bool { return !strings.HasPrefix(one.State, "alarm ") })
}

// listDevices names the first few, and counts the rest.
func listDevices(devices []message.DeviceTrouble, total int, noun string) string {
	const named = 3
	var parts []string
	for _, one := range devices[:min(len(devices), named)] {
		parts = append(parts, one.Device+": "+one.State)
	}
	if rest := total - len(parts); rest > 0 {
		parts = append(parts, english.Plural(rest, "more "+noun, ""))
	}
	return strings.Join(parts, ", ")
}
