// Package probe finds the serial settings and protocol of an unknown scale.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/scales"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// ErrNotFound means that nothing on the port could be read as a weight.
var ErrNotFound = errors.New("no scale found")

// commonBauds are the rates that are tried, most common first.
var commonBauds = []int{9600, 4800, 2400, 19200, 1200, 38400, 57600, 115200}

// Options narrow a search. The zero value tries everything.
type Options struct {
	// Baud is the only rate to try.
	Baud int
	// UnitID is the only Modbus unit to ask. If it is set, no other protocol is asked for.
	UnitID *int
	// ListenOnly sends nothing at all.
	ListenOnly bool
	// Listen is how long to wait for a scale to speak by itself; 2 s if not set.
	Listen time.Duration
	// Progress, if set, is told of each step.
	Progress func(step string)
}

type prober struct {
	Options
	name  string
	isTCP bool
	// heard counts all the bytes that came.
	heard int
}

// Port listens first, at each rate, and only then asks. It gives the likeliest finding first.
func Port(ctx context.Context, name string, options Options) ([]Finding, error) {
	if err := port.CheckUnused(name); err != nil {
		return nil, err
	}
	p := &prober{Options: options, name: name}
	_, p.isTCP = port.TCPAddress(name)
	if p.Progress == nil {
		p.Progress = func(string) {}
	}
	if p.Listen <= 0 {
		p.Listen = 2 * time.Second
	}
	bauds := commonBauds
	if p.Baud != 0 {
		bauds = []int{p.Baud}
	}
	if p.isTCP {
		bauds = bauds[:1]
	}
	for _, baud := range bauds {
		found, err := p.try(ctx, "listening", port.Settings{Baud: baud, DataBits: 8, Parity: port.None, StopBits: 1}, p.listen)
		if found != nil || err != nil {
			return found, err
		}
		// A stream makes noise at any rate, so there is none.
		if p.heard == 0 {
			break
		}
	}
	for _, settings := range p.settingsToAsk(bauds) {
		if found, err := p.try(ctx, "asking", settings, p.ask); found != nil || err != nil {
			return found, err
		}
	}
	if p.heard == 0 {
		return nil, fmt.Errorf("%w: not a byte came. Check the scale's power, its cable (many need a null-modem one), "+
			"and that its serial output is switched on", ErrNotFound)
	}
	return nil, fmt.Errorf("%w: %d bytes came, but in no known protocol. If they are text, protocol: custom can read them", ErrNotFound, p.heard)
}

func (p *prober) settingsToAsk(bauds []int) (all []port.Settings) {
	if p.ListenOnly {
		return nil
	}
	if p.isTCP {
		return []port.Settings{port.EightNone}
	}
	common := []port.Settings{{DataBits: 8, Parity: port.None}, {DataBits: 7, Parity: port.Even}}
	rare := []port.Settings{{DataBits: 8, Parity: port.Odd}, {DataBits: 7, Parity: port.Odd}, {DataBits: 8, Parity: port.Even}}
	for _, shapes := range [][]port.Settings{common, rare} {
		for _, baud := range bauds {
			for _, shape := range shapes {
				shape.Baud, shape.StopBits = baud, 1
				all = append(all, shape)
			}
		}
	}
	return all
}

// connection is the port at one setting.
type connection struct {
	*port.Port
	settings port.Settings
}

func (p *prober) try(
	ctx context.Context, doing string, settings port.Settings, search func(context.Context, connection) ([]Finding, error),
) ([]Finding, error) {
	if !p.isTCP {
		doing += " at " + settings.String()
	}
	p.Progress(doing)
	open, err := port.Open(ctx, p.name, settings)
	if err != nil {
		return nil, err
	}
	defer open.Close()
	if ignored := open.Mismatch(); ignored != nil && !ignored.Pseudo {
		p.Progress("skipped: " + ignored.String())
		return nil, nil
	}
	defer context.AfterFunc(ctx, open.Interrupt)()
	return search(ctx, connection{open, settings})
}

// collect reads for a time, or until it has enough.
func (p *prober) collect(ctx context.Context, c connection, patience time.Duration, enough func([]byte) bool) ([]byte, error) {
	var buffer [4096]byte
	filled := 0
	for deadline := time.Now().Add(patience); filled < len(buffer) && time.Now().Before(deadline); {
		count, err := c.Read(buffer[filled:], deadline)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		filled, p.heard = filled+count, p.heard+count
		if count > 0 && enough(buffer[:filled]) {
			break
		}
	}
	return buffer[:filled], nil
}

func (p *prober) listen(ctx context.Context, c connection) ([]Finding, error) {
	const plenty = 5
	capture, err := p.collect(ctx, c, p.Listen, func(capture []byte) bool { return recognise(capture, c.settings, plenty) != nil })
	if err != nil {
		return nil, err
	}
	// One frame will do where the user presses the print key for it.
	if p.ListenOnly {
		return recognise(capture, c.settings, 1), nil
	}
	return recognise(capture, c.settings, 2), nil
}

func (p *prober) ask(ctx context.Context, c connection) ([]Finding, error) {
	const longestExchange = 30
	patience := 350*time.Millisecond + c.settings.Carry(longestExchange)
	sent := map[string]bool{}
	for _, protocol := range scales.Protocols {
		for _, request := range protocol.Probes {
			if sent[request.Send] || p.UnitID != nil {
				continue
			}
			sent[request.Send] = true
			if found, err := p.askWith(ctx, c, protocol.Name, request, patience); found != nil || err != nil {
				return found, err
			}
		}
	}
	if c.settings.DataBits == 7 {
		return nil, nil
	}
	return p.askModbus(ctx, c, patience)
}

// askWith wants two answers, so that the first was no accident. A third try makes up for a first
// one that ran into the remains of the request before.
func (p *prober) askWith(ctx context.Context, c connection, protocol string, request wire.Probe, patience time.Duration) ([]Finding, error) {
	var capture []byte
	for try := range 3 {
		if _, err := c.Write([]byte(request.Send)); err != nil {
			return nil, err
		}
		reply, err := p.collect(ctx, c, patience, func([]byte) bool { return false })
		if err != nil {
			return nil, err
		}
		capture = append(capture, reply...)
		if found := recognise(capture, c.settings, 2); found != nil {
			return answering(found, protocol, request), nil
		}
		if len(reply) == 0 || (try > 0 && recognise(capture, c.settings, 1) == nil) {
			break
		}
	}
	return nil, nil
}

// answering puts first the protocol whose own request was answered, and makes a plain line's config ask likewise.
func answering(found []Finding, protocol string, request wire.Probe) []Finding {
	for i := range found {
		if found[i].Config.Custom != nil {
			found[i].Config.Commands.Read = wire.Escaped(request.Send)
		}
	}
	if own := slices.IndexFunc(found, func(f Finding) bool { return f.Config.Protocol == protocol }); own >= 0 {
		found[0], found[own] = found[own], found[0]
		found[0].Config.Variant = cmp.Or(request.Variant, found[0].Config.Variant)
		found[0].Unsure = false
	}
	return found
}
