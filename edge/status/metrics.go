package status

import (
	"cmp"
	"io"
	"maps"
	"runtime"
	"slices"

	"github.com/VictoriaMetrics/metrics"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/bridge/util/exposition"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
)

// WriteMetrics writes every metric in Prometheus's text format.
func (b *Board) WriteMetrics(to io.Writer) error {
	report, out := b.summary(), scrape{exposition.New(to, "weighbridge_")}
	out.Family("info", "The gateway's name and version.").Add(1, "site", report.Site, "gateway", report.Gateway, "version", report.Version)
	out.Family("healthy", "1 while the agent makes progress, as on /healthz.").Flag(report.Healthy)
	out.Family("ready", "1 while samples are stored and acknowledged, as on /readyz.").Flag(b.Ready())
	out.Family("goroutines", "Goroutines that exist.").Add(float64(runtime.NumGoroutine()))
	problems := map[string]uint64{}
	for _, problem := range report.Problems {
		problems[problem.Code]++
	}
	out.Family("problem", "Standing problems, by code.").CountAll(problems, "code")
	out.input(report)
	out.drops(report)
	out.buffer(report)
	out.uplink(report)
	b.parts.Sources.WriteMetrics(out.Writer)
	devices := b.devices(report)
	out.devices(report, devices)
	out.trouble(report, devices)
	metrics.WriteProcMetrics(out)
	metrics.WriteFDMetrics(out)
	return out.Flush()
}

func (e scrape) input(report *Report) {
	input := report.Input
	e.Family("samples_total", "Samples taken in.").Count(input.Samples)
	e.Family("events_total", "Events made or passed on.").Count(input.Events)
	e.Family("forwarded_total", "MQTT messages stored to be forwarded.").Count(input.Forwarded)
	e.Family("invalid_total", "Messages that could not be read, and went to weighbridge.invalid.").Count(input.Invalid)
	e.Family("resends_total", "Resent messages that were recognised and not counted again.").Count(input.Resends)
	e.Family("missing_total", "Messages that a device numbered, and that never arrived.").Count(input.Missing)
	e.Family("stalls_total", "Times that a publish had to wait for room.").Count(input.Stalls)
	e.Family("commands_consuming", "1 while commands from RabbitMQ can arrive.").Flag(report.Commands.Consuming)
	e.Family("commands_received_total", "Commands delivered by RabbitMQ.").Count(report.Commands.Received)
	e.Family("commands_malformed_total", "Commands from RabbitMQ that could not be read.").Count(report.Commands.Malformed)
	e.Family("command_results_total", "Commands finished, by status.")
	for _, status := range []message.Status{message.StatusDone, message.StatusRejected, message.StatusExpired, message.StatusUnknown} {
		e.Count(report.Results[status], "status", string(status))
	}
}

func (e scrape) drops(report *Report) {
	e.Family("dropped_total", "Whatever was given up, by part and reason.")
	e.CountAll(map[string]uint64{"unstorable": report.Input.Unstorable, "unmatched_reply": report.Input.UnmatchedReplies}, "part", "input", "reason")
	stored := report.Buffer
	e.CountAll(map[string]uint64{"shed": stored.Shed, "damaged": stored.Damaged, "discarded": stored.Discarded}, "part", "buffer", "reason")
	e.CountAll(report.Uplink.DroppedNow, "part", "unbuffered", "reason")
	if report.Pushes.Config != nil {
		e.Count(report.Pushes.Ignored, "part", "pushes", "reason", "ignored")
	}
	for _, name := range slices.Sorted(maps.Keys(report.Dropped)) {
		e.CountAll(report.Dropped[name], "part", name, "reason")
	}
}

func (e scrape) buffer(report *Report) {
	stats := &report.Buffer
	e.Family("buffer_bytes", "What the buffer's folder takes on disk.").Add(float64(stats.Bytes))
	e.Family("buffer_limit_bytes", "buffer.max_size.").Add(float64(stats.Limit))
	e.Family("buffer_message_bytes", "What stored messages take.").Add(float64(stats.MessageBytes))
	e.Family("buffer_capacity_bytes", "What messages may take before live values are shed.").Add(float64(stats.Capacity))
	e.Family("disk_free_bytes", "Free space on the buffer's disk.").Add(float64(stats.DiskFree))
	e.Family("set_aside_messages", "Messages that RabbitMQ refused, and that wait for a person.").Count(stats.SetAside)
	e.Family("held_messages", "Messages that were made under a former name of the gateway, and are not yet sent.").Count(stats.Held)
	e.Family("commits_total", "Commits synced to disk.").Count(stats.Commits)
	e.Family("commit_failures_total", "Commits that failed and were tried again.").Count(stats.FailedCommits)
	e.Family("committed_bytes_total", "Bytes in all commits.").Count(stats.CommittedBytes)
	e.Family("commit_seconds_total", "Time taken to write and sync all commits.").Add(stats.SyncTime.Seconds())
	e.Family("backlog_age_seconds", "Age of the oldest waiting message.").Add(report.Trend.OldestSeconds)
	perFlow := func(name, help string, value func(buffer.FlowStats) uint64) {
		e.Family(name, help)
		for _, flow := range stats.Flows {
			e.Count(value(flow), "exchange", cmp.Or(flow.Exchange, "amq.default"))
		}
	}
	perFlow("backlog_messages", "Messages that wait for a confirm.", func(f buffer.FlowStats) uint64 { return f.Count })
	perFlow("stored_total", "Messages put in the buffer.", func(f buffer.FlowStats) uint64 { return f.Added })
	perFlow("confirmed_total", "Stored messages that RabbitMQ confirmed.", func(f buffer.FlowStats) uint64 { return f.Confirmed })
}

func (e scrape) uplink(report *Report) {
	link := &report.Uplink
	e.Family("uplink_up", "1 while RabbitMQ confirms what is sent.").Flag(link.State == uplink.StateUp)
	e.Family("uplink_state", "1 for the uplink's present state.")
	for _, state := range []uplink.State{uplink.StateUp, uplink.StateDown, uplink.StateBlocked, uplink.StateStalled} {
		e.Flag(link.State == state, "state", string(state))
	}
	e.Family("uplink_connects_total", "Connections made to RabbitMQ.").Count(link.Connects)
	e.Family("uplink_sent_total", "Stored messages published, resends included.").Count(link.Sent)
	e.Family("uplink_in_flight", "Messages published and not yet confirmed.").Add(float64(link.InFlight))
	e.Family("uplink_unbuffered_total", "Replies and health reports confirmed.").Count(link.SentNow)
	e.Family("uplink_refused_total", "Messages that RabbitMQ refused, by reason. They are kept.")
	e.CountAll(map[string]uint64{"nacked": link.Nacked, "returned": link.Returned, "set_aside": link.SetAside}, "reason")
}

func (e scrape) devices(report *Report, all []judgedDevice) {
	e.Family("devices", "Devices that were heard, or that the config names.").Add(float64(len(all)))
	e.Family("devices_connected", "Devices that are heard now.").Add(float64(report.Connected))
	e.Family("device_connected", "1 while the device is heard.")
	for _, device := range all {
		e.Flag(device.Connected, "device", device.ID)
	}
	e.Family("device_samples_total", "Samples of the device.")
	for _, device := range all {
		e.Count(device.Samples, "device", device.ID)
	}
	e.Family("device_invalid_total", "Invalid messages of a device that has sent any.")
	for _, device := range all {
		if device.Invalid > 0 {
			e.Count(device.Invalid, "device", device.ID)
		}
	}
}

// trouble leaves out the reasons, as each new text would make a new series.
func (e scrape) trouble(report *Report, all []judgedDevice) {
	e.Family("devices_troubled", "Devices in trouble.").Add(float64(report.Troubled))
	e.Family("device_trouble", "1 for the state of a device in trouble.")
	for _, device := range all[:report.Troubled] {
		e.Add(1, "device", device.ID, "state", device.state.word())
	}
	e.Family("device_trouble_age_seconds", "How long ago the reason for that state arose, where that is known.")
	for _, device := range all[:report.Troubled] {
		if age := device.state.ReasonSeconds; age != nil {
			e.Add(float64(*age), "device", device.ID, "state", device.state.word())
		}
	}
	e.Family("alarms", "Alarms that stand.").Add(float64(report.Alarms))
	e.Family("device_alarm", "1 for each alarm that stands.")
	for _, device := range all {
		names := map[string]uint64{}
		for _, alarm := range device.Alarms {
			names[alarm.Alarm] = 1
		}
		e.CountAll(names, "device", device.ID, "alarm")
	}
}

// scrape is the gateway's metrics, part by part.
type scrape struct{ *exposition.Writer }
