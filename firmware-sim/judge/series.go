package judge

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

func (v *verdict) checkSeries(messages []Message) {
	series := map[string][]Message{}
	for _, m := range messages {
		if m.Exchange == message.ExchangeMQTT || m.Fault != nil {
			continue
		}
		if m.SeriesID == "" || m.SeriesSeq == 0 {
			v.failf("%s %s is in no series", m.Type, m.ID)
			continue
		}
		series[m.SeriesID] = append(series[m.SeriesID], m)
	}
	dropped := map[string][]message.SeriesRange{}
	each(v, messages, func(_ Message, loss message.DataDropped) {
		for _, lost := range loss.Series {
			dropped[lost.SeriesID] = append(dropped[lost.SeriesID], lost)
		}
	})
	for _, id := range slices.Sorted(maps.Keys(series)) {
		name := series[id][0].Subject + " on " + series[id][0].Exchange
		if !v.AnyOrder {
			v.checkOrder(name, series[id])
		}
		v.checkGaps(name, series[id], dropped[id])
	}
}

func (v *verdict) checkOrder(name string, series []Message) {
	var newest uint64
	for _, m := range series {
		if m.Exchange == message.ExchangeLive && strings.HasSuffix(m.Key, "."+message.LevelBackfill) {
			continue
		}
		if m.SeriesSeq < newest {
			v.failf("%s: number %d first arrived after %d", name, m.SeriesSeq, newest)
		}
		newest = max(newest, m.SeriesSeq)
	}
}

func (v *verdict) checkGaps(name string, series []Message, dropped []message.SeriesRange) {
	covered := slices.Clone(dropped)
	ids := make(map[uint64]string, len(series))
	for _, m := range series {
		if other, taken := ids[m.SeriesSeq]; taken {
			v.failf("%s: number %d has the ids %s and %s", name, m.SeriesSeq, other, m.ID)
		}
		ids[m.SeriesSeq] = m.ID
		covered = append(covered, message.SeriesRange{First: m.SeriesSeq, Last: m.SeriesSeq})
	}
	slices.SortFunc(covered, func(a, b message.SeriesRange) int { return cmp.Compare(a.First, b.First) })
	next := uint64(1)
	for _, span := range covered {
		if span.First > next {
			v.lostf(loss{"numbers", series[0].Exchange}, span.First-next, series[0].Time, "%s: numbers %d to %d are missing", name, next, span.First-1)
		}
		next = max(next, span.Last+1)
	}
}

func (v *verdict) checkForwarded(id string, device truth.Device, messages []Message) {
	taken := make(map[uint64]message.Time, len(messages))
	var newest uint64
	for _, m := range messages {
		var sample struct {
			Seq uint64
			TS  int64
		}
		if err := json.Unmarshal(m.Body, &sample); err != nil || sample.Seq == 0 || sample.Seq > device.Sent {
			v.failf("%s never sent %s", id, m.Body)
			continue
		}
		at := message.TimeOf(time.UnixMilli(sample.TS))
		_, seen := taken[sample.Seq]
		if seen && v.ForwardedOnce {
			v.doubtf(at, "%s: seq %d arrived under two ids", id, sample.Seq)
		}
		if !seen && sample.Seq < newest && !v.AnyOrder && !v.SamplesInAnyOrder {
			// Damage explains it if that took the first copy, and this is the device's resend.
			v.lostf(loss{"first copies", m.Exchange}, 1, at, "%s: seq %d first arrived after %d", id, sample.Seq, newest)
		}
		taken[sample.Seq], newest = at, max(newest, sample.Seq)
	}
	var before message.Time
	for seq := uint64(1); seq <= device.Acked; seq++ {
		if at, seen := taken[seq]; seen {
			before = at
		} else if !v.lostf(loss{"forwarded messages", message.ExchangeMQTT}, 1, before,
			"%s: %d of %d acknowledged messages arrived; the first missing is seq %d", id, len(taken), device.Acked, seq) {
			return
		}
	}
}
