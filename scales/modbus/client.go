package modbus

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/goburrow/modbus"
)

const (
	defaultTimeout  = 500 * time.Millisecond
	shortestTimeout = 10 * time.Millisecond
	longestTimeout  = 5 * time.Second
)

// The functions that write holding registers.
const (
	WriteOne  = modbus.FuncCodeWriteSingleRegister
	WriteMany = modbus.FuncCodeWriteMultipleRegisters
)

// Unit says how to talk to one unit on a line.
type Unit struct {
	// UnitID is 1 if not set.
	UnitID *int `yaml:"unit_id"`
	// Framing is rtu or tcp. If empty, it is tcp on a tcp:// port and rtu on any other.
	Framing string `yaml:"framing"`
	// Timeout is how long a reply may take, beyond its time on the line; 500 ms if not set.
	Timeout time.Duration `yaml:"timeout"`
	// WriteFunction is WriteOne, WriteMany, or 0 to leave the choice to each write.
	WriteFunction int `yaml:"write_function"`
}

// ID is the unit id in force.
func (u Unit) ID() int {
	if u.UnitID == nil {
		return 1
	}
	return *u.UnitID
}

// ReplyTimeout is the Timeout in force.
func (u Unit) ReplyTimeout() time.Duration { return cmp.Or(u.Timeout, defaultTimeout) }

// TCP reports whether frames have the Modbus TCP header, on a port that is or is not a tcp:// one.
func (u Unit) TCP(portIsTCP bool) bool {
	return strings.EqualFold(u.Framing, "tcp") || (u.Framing == "" && portIsTCP)
}

// Check checks the settings, for a port that is or is not a tcp:// one.
func (u Unit) Check(portIsTCP bool) error {
	switch {
	case u.ID() < 0 || u.ID() > 255:
		return errors.New("unit_id: must be from 0 to 255")
	case u.ID() == 0 && !u.TCP(portIsTCP):
		return errors.New("unit_id: 0 would command every unit on the line")
	case u.Framing != "" && !strings.EqualFold(u.Framing, "rtu") && !strings.EqualFold(u.Framing, "tcp"):
		return errors.New("framing: must be rtu or tcp")
	case u.Timeout != 0 && (u.Timeout < shortestTimeout || u.Timeout > longestTimeout):
		return errors.New("timeout: must be from 10ms to 5s")
	case u.WriteFunction != 0 && u.WriteFunction != WriteOne && u.WriteFunction != WriteMany:
		return errors.New("write_function: must be 6 or 16")
	}
	return nil
}

// Refusal is a unit's exception. Its value is the exception code.
type Refusal byte

func (r Refusal) Error() string {
	meaning := map[Refusal]string{
		modbus.ExceptionCodeIllegalFunction:     "it lacks that function",
		modbus.ExceptionCodeIllegalDataAddress:  "it has no such register",
		modbus.ExceptionCodeIllegalDataValue:    "a value in the request is wrong",
		modbus.ExceptionCodeServerDeviceFailure: "it failed",
		modbus.ExceptionCodeAcknowledge:         "it is still working on it",
		modbus.ExceptionCodeServerDeviceBusy:    "it is busy",
	}[r]
	return fmt.Sprintf("%s (exception %02X)", cmp.Or(meaning, "it refuses"), byte(r))
}

// Passing reports whether the same request may work in a moment.
func (r Refusal) Passing() bool {
	return r == modbus.ExceptionCodeAcknowledge || r == modbus.ExceptionCodeServerDeviceBusy
}

// Client reads and writes one unit. Its errors are a Refusal, ErrNoAnswer, or the link's own.
type Client struct {
	library       modbus.Client
	writeFunction int
}

// Client needs a unit that passed Check.
func (m *Master) Client(unit Unit) *Client {
	t := m.transport(byte(unit.ID()), unit.ReplyTimeout())
	return &Client{library: modbus.NewClient(t), writeFunction: unit.WriteFunction}
}

// Read gives two bytes for each register, or eight bits in a byte with the first lowest. They are
// good until the master's next request.
func (c *Client) Read(first Register, count int) ([]byte, error) {
	read := c.library.ReadHoldingRegisters
	switch first.Table() {
	case Coils:
		read = c.library.ReadCoils
	case DiscreteInputs:
		read = c.library.ReadDiscreteInputs
	case InputRegisters:
		read = c.library.ReadInputRegisters
	}
	data, err := read(first.Address(), uint16(count))
	return data, classify(err)
}

// Write is one request that changes a unit.
type Write struct {
	Register Register
	// Data has two bytes for each register. For a coil, anything but two zeros turns it on.
	Data []byte
	// Function is used unless the unit names its own.
	Function int
}

// Write takes exception 05, "accepted", for success.
func (c *Client) Write(write Write) error {
	const coilOn = 0xFF00
	address, word := write.Register.Address(), binary.BigEndian.Uint16(write.Data)
	var err error
	switch {
	case write.Register.Table() == Coils:
		_, err = c.library.WriteSingleCoil(address, min(word, 1)*coilOn)
	case cmp.Or(c.writeFunction, write.Function) == WriteOne && len(write.Data) == 2:
		_, err = c.library.WriteSingleRegister(address, word)
	default:
		_, err = c.library.WriteMultipleRegisters(address, uint16(len(write.Data)/2), write.Data)
	}
	err = classify(err)
	if errors.Is(err, Refusal(modbus.ExceptionCodeAcknowledge)) {
		return nil
	}
	return err
}

func classify(err error) error {
	exception, refused := errors.AsType[*modbus.ModbusError](err)
	switch {
	case !refused:
		return err
	case exception.ExceptionCode == modbus.ExceptionCodeGatewayPathUnavailable,
		exception.ExceptionCode == modbus.ExceptionCodeGatewayTargetDeviceFailedToRespond:
		return ErrNoAnswer
	}
	return Refusal(exception.ExceptionCode)
}
