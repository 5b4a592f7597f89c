package mqttsim

import "github.com/weighbridge-io/weighbridge/bridge/message"

// Reading is the main channel of one sample, for Config.Encode.
type Reading struct {
	Device string
	Time   message.Time
	// Seq starts at 1.
	Seq    uint64
	Value  message.Decimal
	Unit   string
	Stable bool
}

func (d *device) reading(s *sample) Reading {
	return Reading{Device: d.id, Time: s.time, Seq: s.seq, Value: s.values[0], Unit: d.unit, Stable: s.stable}
}
