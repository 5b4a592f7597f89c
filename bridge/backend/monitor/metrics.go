package monitor

import (
	"maps"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/exposition"
)

const prefix = "weighbridge_backend_"

// writeMetrics tells of the queues and the gateways. Without a connection it knows nothing of them,
// and says only that.
func (m *Monitor) writeMetrics(out *exposition.Writer) {
	m.mu.Lock()
	watching, ignored := m.watching, m.ignored
	queues, gateways := slices.Clone(m.queues), maps.Clone(m.gateways)
	m.mu.Unlock()

	out.Family("broker_up", "1 while the monitor is connected to RabbitMQ.").Flag(watching != watchingNothing)
	out.Family("health_reports_ignored_total", "Health reports that were unreadable, under another gateway's key, or from too many gateways.").Count(ignored)
	if watching != watchingNothing {
		writeLinks(out, queues)
		writeQueues(out, queues)
	}
	if watching == watchingAll {
		writeGateways(out, gateways)
	}
}

func writeLinks(out *exposition.Writer, queues []Queue) {
	out.Family("site_link_up", "1 while the site's shovel reaches both its own broker and the centre's.")
	for _, q := range queues {
		if q.Kind == KindLink {
			out.Flag(q.Consumers > 0, "site", q.Site)
		}
	}
}

func writeQueues(out *exposition.Writer, queues []Queue) {
	out.Family("queue_present", "1 if the queue exists and answers.")
	for _, q := range queues {
		out.Flag(q.present, q.labels()...)
	}
	queues = slices.DeleteFunc(queues, func(q Queue) bool { return !q.present })
	out.Family("queue_messages", "Messages that wait in the queue.")
	for _, q := range queues {
		out.Add(float64(q.Messages), q.labels()...)
	}
	out.Family("queue_consumers", "The queue's consumers.")
	for _, q := range queues {
		out.Add(float64(q.Consumers), q.labels()...)
	}
}

func (q Queue) labels() []string { return []string{"queue", q.Name, "kind", q.Kind, "group", q.Group} }

func writeGateways(out *exposition.Writer, gateways map[message.Gateway]gateway) {
	each := func(name, help string, value func(gateway) float64) {
		out.Family(name, help)
		for id, one := range gateways {
			out.Add(value(one), "site", id.Site, "gateway", id.Name)
		}
	}
	each("gateway_silent_seconds", "Time since the gateway's last health report.",
		func(g gateway) float64 { return time.Since(g.heard).Truncate(time.Second).Seconds() })
	each("gateway_report_interval_seconds", "How often the gateway reports.",
		func(g gateway) float64 { return g.interval().Seconds() })

	out.Family("gateway_problem", "1 for each problem that the gateway reports, by code.")
	for id, one := range gateways {
		codes := map[string]uint64{}
		for _, problem := range one.problems() {
			codes[problem.Code] = 1
		}
		out.CountAll(codes, "site", id.Site, "gateway", id.Name, "code")
	}

	maps.DeleteFunc(gateways, func(_ message.Gateway, g gateway) bool { return g.health.BufferLimit <= 0 })
	each("gateway_buffer_ratio", "The used share of the gateway's buffer.",
		func(g gateway) float64 { return float64(g.health.BufferBytes) / float64(g.health.BufferLimit) })
	each("gateway_backlog_messages", "Messages that wait on the gateway.", func(g gateway) float64 { return float64(g.health.Backlog) })
	each("gateway_devices", "Devices that the gateway knows.", func(g gateway) float64 { return float64(g.health.Devices) })
	each("gateway_devices_connected", "Devices that it hears now.", func(g gateway) float64 { return float64(g.health.Connected) })
}

// WriteKitMetrics writes a consumer's own metrics.
func WriteKitMetrics(out *exposition.Writer, status consumer.Status) {
	out.Family("consuming", "1 while the channel is subscribed to all its queues.")
	for channel, counts := range status.Channels {
		out.Flag(counts.Consuming, "channel", channel)
	}
	out.Family("paused", "1 while the channel waits for its database.")
	for channel, counts := range status.Channels {
		out.Flag(counts.Paused, "channel", channel)
	}
	out.Family("messages_total", "The channel's messages, by outcome.")
	for channel, counts := range status.Channels {
		out.CountAll(map[string]uint64{
			"handled": counts.Handled, "repeat": counts.Repeats, "reused": counts.Reused, "other_type": counts.OtherTypes,
			"invalid": counts.Invalid, "retried": counts.Retried, "dead_lettered": counts.DeadLettered, "skipped": counts.Skipped,
		}, "channel", channel, "outcome")
	}
}
