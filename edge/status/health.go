package status

import (
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

const healthInterval = 30 * time.Second

// lastHealth is what the backend was last told.
type lastHealth struct {
	at       time.Duration
	connects uint64
	codes    []string
	// alarmChanges is the Feed's count.
	alarmChanges uint64
	config       message.ConfigState
}

// due reports whether to send a health report, and if so counts it as sent. None is sent without
// a connection, as it would be out of date on arrival.
func (h *lastHealth) due(report *Report, alarmChanges uint64, now time.Duration) bool {
	next := lastHealth{at: now, connects: report.Uplink.Connects, alarmChanges: alarmChanges}
	for _, problem := range report.Problems {
		next.codes = append(next.codes, problem.Code)
	}
	if state := report.Pushes.Config; state != nil {
		next.config = *state
	}
	unchanged := next.config == h.config && next.connects == h.connects && next.alarmChanges == h.alarmChanges && slices.Equal(next.codes, h.codes)
	recent := now-h.at < healthInterval-roundInterval/2
	if report.Uplink.State == uplink.StateDown || (unchanged && recent) {
		return false
	}
	*h = next
	return true
}

func (b *Board) sendHealth() {
	report := b.Report(Query{})
	health := message.GatewayHealth{
		Version:         report.Version,
		UptimeSeconds:   report.UptimeSeconds,
		IntervalSeconds: int64(healthInterval.Seconds()),
		Devices:         report.Input.Devices,
		Connected:       report.Connected,
		Backlog:         report.Buffer.Count,
		BufferBytes:     report.Buffer.MessageBytes,
		BufferLimit:     report.Buffer.Capacity,
		Problems:        report.Problems,
		Alarms:          report.Alarms,
		Standing:        report.Standing,
		Troubled:        report.Troubled,
		Trouble:         report.Trouble,
		Config:          report.Pushes.Config,
	}
	var parcel message.Parcel
	var err error
	b.parts.Pipeline.Update(func(tx *pipeline.Tx) { parcel, err = tx.Unstored(message.GatewaySubject, health) })
	if err == nil { // Numbers and strings always encode.
		b.parts.Uplink.SendNow(parcel)
	}
}
