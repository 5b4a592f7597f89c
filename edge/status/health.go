package status

import (
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

const healthInterval = 30 * time.Second

// healthKey is what decides whether a health report is due.
type healthKey struct {
	at       time.Duration
	down     bool
	connects uint64
	codes    []string
	// alarmChanges is the Feed's count.
	alarmChanges uint64
	config       message.ConfigState
}

func healthOf(report *Report, alarmChanges uint64, now time.Duration) healthKey {
	key := healthKey{at: now, down: report.Uplink.State == uplink.StateDown, connects: report.Uplink.Connects, alarmChanges: alarmChanges}
	for _, problem := range report.Problems {
		key.codes = append(key.codes, problem.Code)
	}
	if state := report.Pushes.Config; state != nil {
		key.config = *state
	}
	return key
}

// isDueAfter is false without a connection, as the report would be out of date on arrival.
func (h healthKey) isDueAfter(sent healthKey) bool {
	unchanged := h.config == sent.config && h.connects == sent.connects && h.alarmChanges == sent.alarmChanges && slices.Equal(h.codes, sent.codes)
	recent := h.at-sent.at < healthInterval-roundInterval/2
	return !h.down && (!unchanged || !recent)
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
