package scales

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
)

const (
	// StableChannel is a config's name for the flag for a load at rest. It is no channel of a sample.
	StableChannel = "stable"
	// MaxNameBytes is the longest name of a device's channel or command.
	MaxNameBytes = 64
)

// CheckName checks the name of a device's channel or command. The error starts with key.
func CheckName(key, name string) error {
	if strings.TrimSpace(name) == "" || len(name) > MaxNameBytes || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%s: %.70q must be a name of up to %d bytes, with no control character", key, name, MaxNameBytes)
	}
	return nil
}

// Device describes a Modbus unit that is not a scale. The fleet polls it, since it may share a line with
// scales. A Device never changes, and two with the same settings are deeply equal.
type Device interface {
	// ExchangeSize is the number of bytes on a serial line for one reading.
	ExchangeSize() int
	// Open returns a reader for one connection.
	Open(client *modbus.Client) DeviceReader
	// Command gives the one write that carries out a command, or says why there is none.
	Command(command message.Command) (modbus.Write, error)
}

// DeviceReader reads a Device.
type DeviceReader interface {
	// Read gives a sample that is good until the next call. It fails only if the unit gave no answer at all.
	Read() (*message.Sample, error)
	// Problem says why channels of the last sample were missing, or is nil.
	Problem() *message.Problem
}

// deviceRole is a Device on a bus. Its reply to a write proves a command.
type deviceRole struct {
	scale  *scale
	master *modbus.Master
	reader DeviceReader
	sample *message.Sample
}

func (d *deviceRole) read() (err error) {
	d.sample, err = d.reader.Read()
	return err
}

func (d *deviceRole) deliver() {
	s := d.scale
	s.Frames.Add(1)
	if s.Watched.Load() {
		s.handler.Frame(s.config.ID, d.master.LastReply(), d.sample.String())
	}
	if problem := d.reader.Problem(); problem != nil {
		s.Report(*problem)
	} else {
		s.Report()
	}
	s.handler.Sample(s.config.ID, d.sample)
}

func (*deviceRole) serialNumber() string { return "" }

func (*deviceRole) prepare(r *request) ([]modbus.Write, error) { return []modbus.Write{r.write}, nil }

func (*deviceRole) written(_ *request, confirmed bool) message.CommandResult {
	if confirmed {
		return done(nil)
	}
	return message.Unknown("sent, but the device did not answer")
}

func (*deviceRole) observed(*request, bool) message.CommandResult { return message.CommandResult{} }
