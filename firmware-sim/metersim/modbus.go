package metersim

import (
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// ServeModbus plays the meter as unit 1 of Modbus TCP, on a free port. Each request gets a new
// reading, as a uint64 in four registers. Unplug the line to end it.
func (m *Meter) ServeModbus() (*serialsim.Line, error) {
	plc := serialsim.NewPLC(serialsim.PLCConfig{TCP: true, Registers: func(serialsim.Request) []uint16 {
		reading, number := m.take()
		if number == 0 {
			return nil
		}
		value := reading.Value.Coef
		return []uint16{uint16(value >> 48), uint16(value >> 32), uint16(value >> 16), uint16(value)}
	}})
	return serialsim.Open("tcp://"+servers.FreeAddr(), plc.Scale)
}
