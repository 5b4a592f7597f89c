package pipeline

import (
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/edge/pipeline/sequence"
)

// device is all that the pipeline keeps for one scale or sensor.
type device struct {
	id     string
	record record
	// owner is the one source that may speak for it, or empty if any may.
	owner   string
	reducer *aggregate.Device
	// emit takes the reducer's facts.
	emit aggregate.Emit

	series   series
	resends  resends
	sequence sequence.Tracker
	// dropped counts the input that could not be stored, until that is reported.
	dropped uint64
	// profile is the one that the route of profileTopic names.
	profile, profileTopic string
	// readers are the devices that it takes labels from.
	readers []string

	// connection is the one that it last used, since connectedAt. It is zero if there is none.
	connection           connection
	connectedAt, heardAt time.Duration
	// connectsDirectly is set if that was its own, and not one to another broker. It outlasts the connection.
	connectsDirectly bool

	samples, invalid uint64
	// lastInvalid is why its last unreadable message was so, and invalidAt when that came.
	lastInvalid string
	invalidAt   message.Time
	// gone is why it was last disconnected, at goneAt.
	gone   string
	goneAt message.Time

	// The first three are set while state has it on a list.
	changed, changedLazily, seriesChanged, watched bool
}

// code writes or reads what the pipeline stores ahead of the reducer's state.
func (d *device) code(codec *compact.Codec, now time.Duration) {
	d.series.code(codec)
	compact.Uint(codec, &d.dropped)
	compact.Text(codec, &d.profile)
	compact.Text(codec, &d.profileTopic)
	d.sequence.Code(codec, now)
}

// wasUnderstood reports whether the device is more than a name in unreadable messages.
func (d *device) wasUnderstood() bool {
	return d.series.last[seriesEvents] > 0 || d.series.last[seriesAggregates] > 0 || d.samples > 0
}

// isIdle reports whether forgetting the device would interrupt nothing.
func (d *device) isIdle() bool {
	_, hasGaps := d.sequence.Due()
	return !d.reducer.IsConnected() && d.reducer.Order() == "" && d.dropped == 0 && !hasGaps
}

func (d *device) askForTick(from *schedule) {
	if due, waiting := d.reducer.Due(); waiting {
		from.tickAfter(due)
	}
	if due, waiting := d.sequence.Due(); waiting {
		from.tickAfter(due)
	}
}
