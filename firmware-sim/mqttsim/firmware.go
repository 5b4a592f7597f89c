package mqttsim

import (
	"fmt"
	"time"
)

// Firmware gives devices the habits of cheap or careless ones. Its zero value has none of them.
// Any other sends the main channel alone, without a stable flag.
type Firmware struct {
	Clock Clock
	Seq   Seq
	// ConstantID sends every message under the packet id 1, and so has one in flight.
	ConstantID bool
	// Sleeps says goodbye after each acknowledgement, and boots anew for the next sample.
	Sleeps bool
	// Steady always measures the same, so that only its time and seq tell its samples apart.
	Steady bool
}

// Clock is what a device writes as a sample's time.
type Clock string

// The clocks. The default is right to the millisecond.
const (
	// Coarse has whole seconds, written as milliseconds.
	Coarse Clock = "coarse"
	// Stopped always shows the hour before the first sample.
	Stopped Clock = "stopped"
	// Unset always shows two seconds past 1970.
	Unset Clock = "unset"
	// Uptime counts from 1970 at each boot.
	Uptime  Clock = "uptime"
	NoClock Clock = "none"
)

// Seq is how a device numbers its samples.
type Seq string

// The ways to number samples. The default counts from 1.
const (
	// Wraps goes from 15 to 0.
	Wraps Seq = "wraps"
	// Restarts counts from 1 at each boot.
	Restarts Seq = "restarts"
	NoSeq    Seq = "none"
)

// rebootEvery is after how many samples a device that does not sleep starts its uptime and seq anew.
const rebootEvery = 40

func (f Firmware) isSound() bool { return f == Firmware{} }

// provesResends reports whether the agent can know a device's resends, once it has seen two messages.
func (c *Config) provesResends() bool {
	idsAdvance := !c.Firmware.ConstantID && !c.Firmware.Sleeps && !c.BehindBroker
	return idsAdvance || c.Firmware.Clock == ""
}

func (f Firmware) appendPayload(out []byte, channel string, s *sample) []byte {
	sinceBoot := (s.seq-1)%rebootEvery + 1
	if f.Sleeps {
		sinceBoot = 1
	}
	out = append(out, '{')
	switch taken := s.time.Std(); f.Clock {
	case Coarse:
		out = fmt.Appendf(out, `"ts":%d,`, taken.Unix()*1000)
	case Stopped:
		out = fmt.Appendf(out, `"ts":%d,`, taken.Add(-s.elapsed-time.Hour).UnixMilli())
	case Unset:
		out = append(out, `"ts":"1970-01-01T00:00:02.000Z",`...)
	case Uptime:
		out = fmt.Appendf(out, `"ts":"1970-01-01T00:00:%02d.120Z",`, sinceBoot)
	case NoClock:
	default:
		out = fmt.Appendf(out, `"ts":%d,`, taken.UnixMilli())
	}
	switch f.Seq {
	case Wraps:
		out = fmt.Appendf(out, `"seq":%d,`, s.seq%16)
	case Restarts:
		out = fmt.Appendf(out, `"seq":%d,`, sinceBoot)
	case NoSeq:
	default:
		out = fmt.Appendf(out, `"seq":%d,`, s.seq)
	}
	return fmt.Appendf(out, `%q:%s}`, channel, s.values[0])
}
