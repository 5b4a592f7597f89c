// Package judge collects what gateways publish, and compares it with the simulator's truth.
package judge

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

const maxFindings = 20

// Options relaxes the verdict. The zero value demands the whole promise.
type Options struct {
	// AnyOrder is for runs in which the broker refused messages, after which order is not promised.
	AnyOrder bool
	// SamplesInAnyOrder is for devices behind a broker that may pass their messages on out of order.
	SamplesInAnyOrder bool
	// IgnoreWeighings is for scales whose weighing rule does not fit their loads.
	IgnoreWeighings bool
	// ChannelNames maps the truth's channel names to those that a route gives them.
	ChannelNames map[string]string
	// Damaged is for runs in which a buffer file was damaged. It excuses only what the gateway reported.
	Damaged bool
	// ForwardedOnce is for devices whose every resend can be proved, so that none may be forwarded again.
	ForwardedOnce bool
	// Commands are those that the backend sent, if they are known.
	Commands []SentCommand
}

// Check returns nil if the messages, in order of arrival, keep the promise:
//
//   - each id has one body;
//   - each series has no gap that a DATA_DROPPED does not explain, and first arrives in order;
//   - each window's aggregates add up to exactly what was acknowledged, or lie between that and
//     what was sent if some samples were left unacknowledged;
//   - each load has one weighing, of the right weight;
//   - each acknowledged message that is to be forwarded arrived, in order;
//   - no command ran twice, or has two results, and each that was sent has the one that its sender got;
//   - each reading that nothing acknowledged counts at most once, and is missing only at an outage or
//     if a report counts it; a meter's consumption is exactly the rise of its readings;
//   - no damage is reported unless there was some, and no gap in a seq unless samples are missing.
//
// Messages about devices that are not in the plant are held only to the first two.
func Check(plant truth.Plant, messages []Message, options Options) error {
	v := verdict{Options: options}
	v.checkBodies(messages)
	messages = firstArrivals(messages)
	v.readLossReports(messages)
	v.checkSeries(messages)

	bySubject, byTopic := map[string][]Message{}, map[string][]Message{}
	for _, m := range messages {
		if m.Topic != "" {
			byTopic[m.Topic] = append(byTopic[m.Topic], m)
		} else {
			bySubject[m.Subject] = append(bySubject[m.Subject], m)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(plant)) {
		device := plant[id]
		v.checkCommands(id, device.Commands, bySubject[id])
		if device.Forwarded {
			v.checkForwarded(id, device, byTopic[device.Topic])
			continue
		}
		switch {
		case device.Meter != nil:
			v.checkMeter(id, device, bySubject[id])
		case device.OnlyTotals:
			v.checkTotals(id, device, bySubject[id])
			v.checkGapReports(id, device.Sent-device.Acked, bySubject[id])
		case !device.Serial:
			v.checkWindows(id, device.Windows, bySubject[id])
			v.checkGapReports(id, device.Sent-device.Acked, bySubject[id])
		}
		if device.Weighing != nil && !options.IgnoreWeighings {
			v.checkWeighings(id, device, bySubject[id])
		}
	}
	return v.err()
}

type verdict struct {
	Options
	damage damage
	// unstorable is the number of messages reported to have found no room, less those missed so far.
	unstorable uint64
	findings   []error
	unlisted   int
}

func (v *verdict) failf(format string, args ...any) {
	if len(v.findings) == maxFindings {
		v.unlisted++
		return
	}
	v.findings = append(v.findings, fmt.Errorf(format, args...))
}

func (v *verdict) err() error {
	if v.unlisted > 0 {
		return errors.Join(append(v.findings, fmt.Errorf("and %d more", v.unlisted))...)
	}
	return errors.Join(v.findings...)
}

func (v *verdict) checkBodies(messages []Message) {
	bodies := make(map[string][]byte, len(messages))
	for _, m := range messages {
		first, seen := bodies[m.ID]
		switch {
		case m.Fault != nil:
			v.failf("a message with key %s is malformed: %w", m.Key, m.Fault)
		case m.ID == "":
			v.failf("a message with key %s has no id", m.Key)
		case !seen:
			bodies[m.ID] = m.Body
		case !bytes.Equal(first, m.Body):
			v.failf("id %s has two bodies:\n  %s\n  %s", m.ID, first, m.Body)
		}
	}
}

func firstArrivals(messages []Message) []Message {
	seen := make(map[string]bool, len(messages))
	var first []Message
	for _, m := range messages {
		if !seen[m.ID] {
			seen[m.ID] = true
			first = append(first, m)
		}
	}
	return first
}

// each decodes the data of the messages whose type is D's.
func each[D message.Data](v *verdict, messages []Message, visit func(Message, D)) {
	var zero D
	for _, m := range messages {
		if m.Type != zero.Type() {
			continue
		}
		if data, err := DataOf[D](m); err != nil {
			v.failf("%w", err)
		} else {
			visit(m, data)
		}
	}
}
