package buffer

import (
	"encoding/json"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// shedLocked gives up the oldest segment of live values if room is short, and reports whether it did.
func (m *mover) shedLocked() (bool, error) {
	if !m.space.state().short {
		return false, nil
	}
	f, oldest, parts := m.catalog.beginShed()
	if f == nil {
		return false, nil
	}
	loss, err := m.describeShed(f, oldest, parts)
	m.catalog.endShed(f, loss, err == nil)
	return err == nil, err
}

// beginShed keeps the parcels that it chooses from being lent. It spares those that are lent already,
// since they may yet arrive.
func (c *catalog) beginShed() (*flow, *segment, spans) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.flows {
		if f.exchange != message.ExchangeLive {
			continue
		}
		for _, s := range f.segments {
			f.shedding = gaps(s.span, f.done, f.ordinary.lent, f.backfill.lent)
			if len(f.shedding) > 0 {
				return f, s, f.shedding
			}
		}
	}
	return nil, nil, nil
}

func (c *catalog) endShed(f *flow, loss message.DataDropped, shed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if shed {
		c.finishLocked(f, f.shedding...)
	}
	if shed && loss.Count > 0 {
		c.loseLocked(loss)
	}
	f.shedding = nil
}

// describeShed reads the series from the envelopes.
func (m *mover) describeShed(f *flow, s *segment, parts spans) (message.DataDropped, error) {
	loss := message.DataDropped{
		Reason: message.DropShed, Exchange: f.exchange, Detail: "the oldest live values made room in a full buffer",
	}
	blocks, err := m.backlog.readSegment(f, s)
	latest := map[string]int{}
	for _, next := range blocks {
		next = m.backlog.unpack(f, next)
		for position, data := range next.parcels(next.span) {
			if !parts.covers(one(position)) {
				continue
			}
			loss.Count++
			id, seq := seriesOf(data)
			if at, seen := latest[id]; seen && loss.Series[at].Last+1 == seq {
				loss.Series[at].Last = seq
			} else if id != "" {
				latest[id] = len(loss.Series)
				loss.Series = append(loss.Series, message.SeriesRange{SeriesID: id, First: seq, Last: seq})
			}
		}
	}
	loss.Series = joinRanges(loss.Series)
	return loss, err
}

// seriesOf gives no id for a parcel that is in no series.
func seriesOf(data []byte) (id string, seq uint64) {
	var envelope struct {
		ID  string `json:"seriesid"`
		Seq uint64 `json:"seriesseq,string"`
	}
	if parcel, err := parseParcel("", data); err != nil || json.Unmarshal(parcel.Body, &envelope) != nil {
		return "", 0
	}
	return envelope.ID, envelope.Seq
}
