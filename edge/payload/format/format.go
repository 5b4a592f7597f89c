// Package format is the contract by which a payload's bytes become fields, and has the formats that
// need no package of their own. A format knows nothing of routes, channels or labels.
package format

import (
	"fmt"
	"math"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// Limits on one message, beside those in package tape.
const (
	MaxSamples   = 50_000
	MaxChannels  = 1024
	MaxLabels    = 256
	MaxNameBytes = 200
	MaxTextBytes = 4096
	// MaxNames bounds the different names in one message.
	MaxNames = 12_288
	// CachedNames is how many more may be kept from earlier ones.
	CachedNames = 4096
)

// ErrTooManyNames is for a message past MaxNames.
var ErrTooManyNames = fmt.Errorf("the message is over the limit of %d different field names", MaxNames)

// Format describes one way to write a payload.
type Format struct {
	// Name is what a route's `format:` says.
	Name string
	// NamesReadings is set if the format always gives Groups.
	NamesReadings bool
	// NamesDevices is set if the format also says which device a message is from, and when that
	// comes and goes. It then sends only what changed, so a message without a reading is normal.
	NamesDevices bool
	// New makes the parser for one source of messages.
	New func() Parser
}

// Parser reads one payload at a time.
type Parser interface {
	// Parse fills a cleared Parsed. Its error tells the sender's engineer what is wrong.
	Parse(in *Message, out *Parsed) error
}

// Message is a payload to parse.
type Message struct {
	Topic   string
	Payload []byte
	// Received is when it came.
	Received message.Time
	// Repeat is the sender's word that it has sent the message before.
	Repeat bool
	// Held is set for a message that a Keeper has held back.
	Held bool
	*Options
}

// Options is what the route says about its payloads.
type Options struct {
	// Columns names the positions in a line of text, which Separator divides.
	Columns   []string
	Separator string
	// Unit stands in where a named reading has none.
	Unit string
	// DetectSenML is set if the route leaves open where its samples are.
	DetectSenML bool

	// Weighing has the names of the weight and the stability flag, and Context those of the unit and the
	// listed labels. A format that sends only what changed repeats all of them when one of Weighing changes.
	Weighing, Context []string
	// NoRequests forbids asking a device to describe itself again.
	NoRequests bool
	// CheckDevice says why a name will not do for a device.
	CheckDevice func(name string) error
}

// Parsed is the fields of one payload, from tape.Root on. It is reused from message to message.
type Parsed struct {
	tape.Doc
	// Grouped is set if the payload names its readings and their times, and so needs no mapping to find them.
	Grouped bool
	Groups  []Group
	// Device, Online and Offline are set by a format that NamesDevices. Online is about Device.
	Device  string
	Online  bool
	Offline []string
	// Held says why a Keeper holds the message back, if it does.
	Held string

	// names has the hash of each name, with the serial number of the last group that had it.
	names           map[uint64]uint64
	serial          uint64
	numbers, labels int
}

// Group is the readings that one device took at one time.
type Group struct {
	// Values is an object with a member for each reading. Source is where a route's `device:` looks.
	Values, Source tape.Value
	// Seconds counts from 1970, or from receipt if Relative is set. Zero stands for the time of receipt.
	Seconds  message.Decimal
	Relative bool
}

// Clear makes p ready for the next payload.
func (p *Parsed) Clear() {
	p.Grouped, p.Groups = false, p.Groups[:0]
	p.Device, p.Online = "", false
	p.Offline, p.Held = nil, ""
}

// AddReading adds a value to the last group if that is like this one and has room for the name, or
// else to a new group.
func (p *Parsed) AddReading(like Group, kind tape.Kind, name, text []byte) error {
	if p.names == nil || (len(p.Groups) == 0 && len(p.names) > CachedNames) {
		p.names = map[uint64]uint64{}
	}
	if len(p.names) > MaxNames+CachedNames {
		return ErrTooManyNames
	}
	hash := xxhash.Sum64(name)
	if !p.joinsLast(like) || p.names[hash] == p.serial {
		if len(p.Groups) == MaxSamples {
			return fmt.Errorf("the message is over the limit of %d samples", MaxSamples)
		}
		p.serial++
		like.Values = p.Add(tape.Object, nil, nil)
		p.Groups = append(p.Groups, like)
		p.numbers, p.labels = 0, 0
	}
	p.names[hash] = p.serial
	if kind == tape.Number || kind == tape.Null {
		p.numbers++
	} else {
		p.labels++
	}
	p.Add(kind, name, text)
	p.Close(p.Groups[len(p.Groups)-1].Values)
	return p.CheckSize()
}

func (p *Parsed) joinsLast(like Group) bool {
	if len(p.Groups) == 0 || p.numbers == MaxChannels || p.labels == MaxLabels {
		return false
	}
	last := &p.Groups[len(p.Groups)-1]
	return last.Source == like.Source && last.Relative == like.Relative && (last.Seconds == like.Seconds || last.Seconds.Cmp(like.Seconds) == 0)
}

// AppendFloat appends the shortest number that reads back as value, or null if there is none. For a
// float of single precision that is 12.34, not 12.34000015; a whole number keeps all its digits.
func AppendFloat(text []byte, value float64, single bool) ([]byte, tape.Kind) {
	size, bits := math.Abs(value), 64
	if single && (size != math.Trunc(size) || size > 1<<53) {
		bits = 32
	}
	switch {
	case math.IsNaN(size) || math.IsInf(size, 0):
		return append(text, "null"...), tape.Null
	case size >= 1e21, size > 0 && size < 1e-6:
		return strconv.AppendFloat(text, value, 'e', -1, bits), tape.Number
	}
	return strconv.AppendFloat(text, value, 'f', -1, bits), tape.Number
}
