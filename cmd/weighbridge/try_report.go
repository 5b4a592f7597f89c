package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

// triedReport prints a result as lines of a name and a value.
type triedReport struct {
	printable.Table
	now message.Time
}

// line prints nothing for an empty value.
func (r triedReport) line(name, value string) {
	if value != "" {
		r.Row(name, value)
	}
}

func (r triedReport) result(result *payload.Result) {
	r.line("route", result.Route)
	if result.Held != "" {
		r.line("result", "kept until a birth comes, as "+result.Held+"; give the birth with --after")
	} else if len(result.Inputs) == 0 {
		r.line("result", "nothing leaves the gateway")
	}
	for i := range result.Inputs {
		next := &result.Inputs[i]
		if i == 0 || next.Device != result.Inputs[i-1].Device {
			r.line("device", next.Device)
			r.line("profile", next.Profile)
		}
		r.input(next)
	}
}

func (r triedReport) input(next *input.Input) {
	r.line("seq", strings.Trim(fmt.Sprint(next.Seqs), "[]"))
	switch next.Kind {
	case input.KindSamples:
		for i := range next.Samples {
			r.sample(i+1, &next.Samples[i])
		}
	case input.KindEvent:
		event, _ := next.Event.Data.(message.DeviceEvent)
		r.line("event", string(event.Name))
		r.line("  time", triedTime(next.Event.Time, next.Event.TimeQuality, r.now))
		r.line("  data", string(event.Fields))
	case input.KindOnline, input.KindOffline:
		r.line("status", next.Kind.String())
	case input.KindReply:
		r.line("reply to", next.Reply.Command)
		r.line("  status", string(next.Reply.Status))
		r.line("  reason", next.Reply.Reason)
		r.line("  data", string(next.Reply.Data))
	case input.KindForward:
		r.line("forward to", next.Forward.Exchange)
		r.line("  routing key", next.Forward.Key)
	}
}

func (r triedReport) sample(number int, sample *message.Sample) {
	r.line(fmt.Sprint("sample ", number), triedTime(sample.Time, sample.TimeQuality, r.now))
	r.line("  device's time", sample.OriginalTime)
	for _, channel := range sample.Channels {
		value := "missing"
		if !channel.Missing {
			value = strings.TrimSpace(channel.Value.String() + " " + channel.Unit)
		}
		r.line("  channel "+channel.Name, value)
	}
	for _, label := range sample.Labels {
		r.line("  label "+label.Name, strconv.Quote(label.Value))
	}
	if sample.Stability != message.StabilityUnknown {
		r.line("  stable", strconv.FormatBool(sample.Stability == message.Stable))
	}
}

func triedTime(at message.Time, quality message.TimeQuality, now message.Time) string {
	text := at.String()
	if at == now {
		text = "the time of receipt"
	}
	if quality != "" {
		text += ", flagged timequality: " + string(quality)
	}
	return text
}
