package commission

import (
	"cmp"
	"time"

	"github.com/weighbridge-io/weighbridge/edge/config"
)

// Bytes that a message takes on the uplink, with AMQP's framing and its confirm. They are those of
// simulated scales with short names.
const (
	wireLiveBytes             = 430
	wireLiveChannelBytes      = 25
	wireAggregateBytes        = 480
	wireAggregateChannelBytes = 230
	wireEventBytes            = 520
	// wireGatewayBytes is a second's share of the health reports and AMQP's heartbeats.
	wireGatewayBytes = 30
)

const month = 30 * 24 * time.Hour

// Traffic estimates what the uplink carries in 30 days. It leaves out the headers of TCP and TLS,
// forwarded and invalid messages, and curves.
type Traffic struct {
	// BusyBytesPerMonth is for values that always change, and the Load's events.
	BusyBytesPerMonth int64 `json:"busybytespermonth"`
	// IdleBytesPerMonth is for values that never change, and no events.
	IdleBytesPerMonth int64 `json:"idlebytespermonth"`
}

func estimateTraffic(cfg *config.Config, load Load) Traffic {
	var busy, idle float64 = wireGatewayBytes, wireGatewayBytes // bytes a second
	for _, group := range groupsOf(cfg, load) {
		live := group.devices * (wireLiveBytes + group.channels*wireLiveChannelBytes)
		aggregates := group.devices * (wireAggregateBytes + group.channels*wireAggregateChannelBytes) / group.Window.Seconds()
		events := group.devices * load.EventsPerMinute * wireEventBytes / 60
		busy += live/group.LiveInterval.Seconds() + aggregates + events
		idle += live/cmp.Or(group.LiveHeartbeat, group.LiveInterval).Seconds() + aggregates
	}
	return Traffic{BusyBytesPerMonth: int64(busy * month.Seconds()), IdleBytesPerMonth: int64(idle * month.Seconds())}
}
