package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/probe"
)

const maxDump = 1000

// modbusProbe holds the flags for a Modbus line.
type modbusProbe struct {
	units     unitRange
	registers string
	order     modbus.Order
	parity    port.Parity
	stopBits  int
	unit      modbus.Unit
}

// unitRange is a flag like 7 or 1-247.
type unitRange struct {
	first, last int
	isRange     bool
}

func (r *unitRange) Type() string   { return "ID[-ID]" }
func (r *unitRange) String() string { return strconv.Itoa(r.first) }

func (r *unitRange) Set(text string) error {
	from, to, isRange := strings.Cut(text, "-")
	first, firstErr := strconv.ParseUint(from, 10, 8)
	last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 8)
	if firstErr != nil || lastErr != nil || last < first {
		return errors.New("must be a unit id up to 255, or a range such as 1-247")
	}
	*r = unitRange{first: int(first), last: int(last), isRange: isRange}
	return nil
}

func (m *modbusProbe) addFlags(command *cobra.Command) {
	m.units = unitRange{first: 1, last: 1}
	flags := command.Flags()
	flags.Var(&m.units, "unit-id", "ask only this Modbus unit, or list those of a range that answer")
	flags.StringVar(&m.registers, "registers", "", "show these Modbus registers, such as 30001-30020")
	flags.Func("byte-order", "with --registers, show only this `order`", func(text string) error { return m.order.UnmarshalText([]byte(text)) })
	flags.Func("parity", "for a Modbus range: `none`, even or odd", func(text string) error { return m.parity.UnmarshalText([]byte(text)) })
	flags.IntVar(&m.stopBits, "stop-bits", 1, "for a Modbus range")
	flags.StringVar(&m.unit.Framing, "framing", "", "for a Modbus range: rtu or tcp (default tcp on tcp://, else rtu)")
	flags.DurationVar(&m.unit.Timeout, "timeout", 0, "for a Modbus range: how long to wait for a reply (default 500ms, and 150ms for each unit id)")
	command.MarkFlagsMutuallyExclusive("listen-only", "unit-id")
	command.MarkFlagsMutuallyExclusive("listen-only", "registers")
}

func (m *modbusProbe) run(cmd *cobra.Command, name string, baud int) error {
	bus := probe.Bus{Port: name, Unit: m.unit}
	bus.Unit.UnitID = &m.units.first
	bus.Settings = port.Settings{Baud: cmp.Or(baud, port.EightNone.Baud), DataBits: 8, Parity: cmp.Or(m.parity, port.None), StopBits: m.stopBits}
	switch {
	case m.stopBits != 1 && m.stopBits != 2:
		return errors.New("--stop-bits: must be 1 or 2")
	case m.registers == "":
		return m.scan(cmd, bus)
	case m.units.isRange:
		return errors.New("--registers needs one --unit-id, not a range")
	}
	first, count, err := parseRegisterRange(m.registers)
	if err != nil {
		return fmt.Errorf("--registers: %w", err)
	}
	cells, err := bus.Dump(cmd.Context(), first, count)
	if errors.Is(err, modbus.ErrNoAnswer) {
		return fmt.Errorf("unit %d: %w. Check --unit-id, --baud, --parity and --framing", m.units.first, err)
	}
	if err != nil {
		return err
	}
	return m.printCells(cmd.OutOrStdout(), first, cells)
}

func (m *modbusProbe) scan(cmd *cobra.Command, bus probe.Bus) error {
	fmt.Fprintf(cmd.ErrOrStderr(), "asking units %d to %d...\n", m.units.first, m.units.last)
	count := 0
	err := bus.Scan(cmd.Context(), m.units.first, m.units.last, func(unitID int) {
		count++
		fmt.Fprintf(cmd.OutOrStdout(), "unit %d answers\n", unitID)
	})
	if err == nil && count == 0 {
		return errors.New("no unit answers. Check --baud, --parity and --framing, try a longer --timeout, and on RS-485 swap A and B")
	}
	return err
}

func parseRegisterRange(text string) (first modbus.Register, count int, err error) {
	var last modbus.Register
	from, to, _ := strings.Cut(text, "-")
	// "holding 0-9" names its table once.
	if at := strings.LastIndexAny(strings.TrimSpace(from), " :"); at >= 0 && to != "" && !strings.ContainsAny(strings.TrimSpace(to), " :") {
		to = strings.TrimSpace(from)[:at+1] + to
	}
	if err := cmp.Or(first.UnmarshalText([]byte(from)), last.UnmarshalText([]byte(cmp.Or(to, from)))); err != nil {
		return 0, 0, err
	}
	if last < first || last-first >= maxDump {
		return 0, 0, fmt.Errorf("must rise within one table, over %d registers at most", maxDump)
	}
	return first, int(last-first) + 1, nil
}

// printCells gives a row for each register and order, with every number that begins at that register.
func (m *modbusProbe) printCells(out io.Writer, first modbus.Register, cells []probe.Cell) error {
	orders := modbus.Orders
	if m.order != "" {
		orders = []modbus.Order{m.order}
	}
	header := []any{"REGISTER", "HEX", "ORDER"}
	for _, each := range modbus.Numbers {
		header = append(header, strings.ToUpper(string(each)))
	}
	header = append(header, "TEXT")
	if first.Table().HoldsBits() {
		header = []any{"REGISTER", "BIT"}
	}
	table := printable.NewTable(out)
	table.Row(header...)
	for i, cell := range cells {
		register := first + modbus.Register(i)
		switch {
		case cell.Refusal != nil:
			table.Row(register, "refused: "+cell.Refusal.Error())
		case first.Table().HoldsBits():
			table.Row(register, cell.Data[1])
		default:
			for _, order := range orders {
				table.Row(append([]any{register, fmt.Sprintf("%04X", cell.Data), order}, readings(cells[i:], order)...)...)
			}
		}
	}
	return table.Flush()
}

// readings reads the first cells as each type of number, and the first as text.
func readings(cells []probe.Cell, order modbus.Order) (texts []any) {
	var data []byte
	for _, cell := range cells[:min(len(cells), modbus.Uint64.Words())] {
		if cell.Refusal != nil {
			break
		}
		data = append(data, cell.Data...)
	}
	for _, each := range modbus.Numbers {
		text := "-"
		if size := 2 * each.Words(); size <= len(data) {
			if value, ok := each.Number(order.Join(data[:size])); ok {
				text = value.String()
			}
		}
		texts = append(texts, text)
	}
	return append(texts, strconv.QuoteToASCII(order.Text(data[:2])))
}
