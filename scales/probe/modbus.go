package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/scales"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
	"github.com/weighbridge-io/weighbridge/scales/port"
)

// scanTimeout is how long a scan waits for each unit id, unless the user says otherwise.
const scanTimeout = 150 * time.Millisecond

// modbusLink implements modbus.Link.
type modbusLink struct {
	connection
	ctx context.Context
}

func (l modbusLink) Send(request []byte) error {
	// RTU frames need a pause between them.
	time.Sleep(max(l.settings.Carry(4), 2*time.Millisecond))
	if _, err := l.ReadNow(make([]byte, 1024)); err != nil {
		return err
	}
	_, err := l.Write(request)
	return err
}

func (l modbusLink) Receive(buffer []byte, deadline time.Time) (int, error) {
	if err := l.ctx.Err(); err != nil {
		return 0, err
	}
	return l.Read(buffer, deadline)
}

func (c connection) master(ctx context.Context, tcp bool) *modbus.Master {
	return modbus.NewMaster(modbusLink{c, ctx}, tcp, c.settings.Carry(1))
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[modbus.Refusal](err)
	return refused
}

// askModbus reads each preset's registers. Any Modbus device may have such registers, so the user must
// compare the weight with the display.
func (p *prober) askModbus(ctx context.Context, c connection, patience time.Duration) ([]Finding, error) {
	framings := []string{"rtu"}
	if p.isTCP {
		framings = []string{"tcp", "rtu"}
	}
	for _, framing := range framings {
		unit := modbus.Unit{UnitID: p.UnitID, Framing: framing, Timeout: patience}
		client := c.master(ctx, framing == "tcp").Client(unit)
		var found []Finding
		var refused bool
		for _, config := range []modbus.Config{{Preset: modbus.Laumas}, {Preset: modbus.DiniDGT, Decimals: new(0)}} {
			config.Unit = modbus.Unit{UnitID: p.UnitID, Framing: framing}
			frame, err := modbus.NewTransmitter(config, client).Read()
			switch {
			case err == nil:
				found = append(found, Finding{Config: scales.Config{Protocol: "modbus", Modbus: &config}, Settings: c.settings, Frame: frame})
			case isRefusal(err):
				refused = true
			case !errors.Is(err, modbus.ErrNoAnswer):
				return nil, err
			}
		}
		if found != nil {
			return found, nil
		}
		if refused {
			return nil, fmt.Errorf("%w: Modbus unit %d answers at %s with the framing %s, but is no scale that we know. See its values with --registers",
				ErrNotFound, unit.ID(), c.settings, framing)
		}
	}
	return nil, nil
}

// Bus is a Modbus line whose settings are known. Its methods only read.
type Bus struct {
	Port     string
	Settings port.Settings
	Unit     modbus.Unit
}

func (b Bus) use(ctx context.Context, work func(*modbus.Master) error) error {
	_, isTCP := port.TCPAddress(b.Port)
	if err := cmp.Or(b.Unit.Check(isTCP), port.CheckUnused(b.Port)); err != nil {
		return err
	}
	open, err := port.Open(ctx, b.Port, b.Settings)
	if err != nil {
		return err
	}
	defer open.Close()
	defer context.AfterFunc(ctx, open.Interrupt)()
	if ignored := open.Mismatch(); ignored != nil && !ignored.Pseudo {
		return errors.New(ignored.String())
	}
	return work(connection{open, b.Settings}.master(ctx, b.Unit.TCP(isTCP)))
}

// Scan reports each unit from first to last that answers a read, if only with a refusal.
func (b Bus) Scan(ctx context.Context, first, last int, found func(unitID int)) error {
	b.Unit.UnitID = &first
	return b.use(ctx, func(master *modbus.Master) error {
		for id := first; id <= last; id++ {
			client := master.Client(modbus.Unit{UnitID: &id, Timeout: cmp.Or(b.Unit.Timeout, scanTimeout)})
			_, err := client.Read(modbus.HoldingRegisters.At(0), 1)
			switch {
			case err == nil, isRefusal(err):
				found(id)
			case !errors.Is(err, modbus.ErrNoAnswer):
				return err
			}
		}
		return nil
	})
}

// Cell is one register's content, or the reason why it has none.
type Cell struct {
	// Data is two bytes. A bit is the lowest of the second.
	Data    []byte
	Refusal error
}

// Dump reads a range. Where a part is refused it reads smaller ones, down to single registers.
func (b Bus) Dump(ctx context.Context, first modbus.Register, count int) (cells []Cell, err error) {
	err = b.use(ctx, func(master *modbus.Master) error {
		cells, err = dump(master.Client(b.Unit), first, count)
		return err
	})
	return cells, err
}

func dump(client *modbus.Client, first modbus.Register, count int) ([]Cell, error) {
	if count <= modbus.MaxRegisters {
		data, err := client.Read(first, count)
		switch {
		case err == nil:
			return cellsOf(data, first.Table(), count), nil
		case !isRefusal(err):
			return nil, err
		case count == 1:
			return []Cell{{Refusal: err}}, nil
		}
	}
	// Many meters refuse half of a 32-bit value, so the cut is at an even place.
	half := max(1, count/4*2)
	if count == 3 {
		half = 2
	}
	low, err := dump(client, first, half)
	if err != nil {
		return nil, err
	}
	high, err := dump(client, first+modbus.Register(half), count-half)
	return append(low, high...), err
}

func cellsOf(data []byte, table modbus.Table, count int) []Cell {
	cells := make([]Cell, count)
	for i := range cells {
		if table.HoldsBits() {
			cells[i].Data = []byte{0, data[i/8] >> (i % 8) & 1}
		} else {
			cells[i].Data = []byte{data[2*i], data[2*i+1]}
		}
	}
	return cells
}
