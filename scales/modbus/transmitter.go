package modbus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"strconv"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// Transmitter is a unit that is a scale.
type Transmitter struct {
	config Config
	client *Client

	// outcome is the last value of that register, and outcomeBefore its value before the command in force.
	outcome, outcomeBefore uint16
}

// NewTransmitter needs a config that passed Check.
func NewTransmitter(config Config, client *Client) *Transmitter {
	return &Transmitter{config: config.resolved(), client: client}
}

// SerialNumber is empty if the map has none, or the unit does not tell.
func (t *Transmitter) SerialNumber() string {
	if t.config.Serial == 0 {
		return ""
	}
	word, err := t.client.Read(t.config.Serial, 1)
	if err != nil {
		return ""
	}
	return strconv.Itoa(int(binary.BigEndian.Uint16(word)))
}

// Read takes one reading.
func (t *Transmitter) Read() (wire.Frame, error) {
	first, count := t.config.span()
	words, err := t.client.Read(first, count)
	if err != nil {
		return wire.Frame{}, err
	}
	registers := block{&t.config, first, words}
	t.outcome = registers.word(t.config.outcome)
	return registers.frame(), nil
}

// Command gives the writes for a command, or none if the map lacks it. The first clears the command's
// register, since transmitters act on a change. Only the last has an effect.
func (t *Transmitter) Command(kind message.Type, preset wire.Preset) ([]Write, error) {
	command, known := t.config.Commands.byType()[kind]
	if !known {
		return nil, nil
	}
	writes := []Write{{Register: command.Register, Data: []byte{0, 0}}}
	if kind == message.CommandPresetTare {
		value, err := t.encodeTare(preset)
		if err != nil {
			return nil, err
		}
		step := len(value)
		if t.config.Unit.WriteFunction == WriteOne {
			step = 2
		}
		for at := 0; at < len(value); at += step {
			writes = append(writes, Write{Register: t.config.Commands.Value + Register(at/2), Data: value[at : at+step]})
		}
	}
	t.outcomeBefore = t.outcome
	return append(writes, Write{Register: command.Register, Data: binary.BigEndian.AppendUint16(nil, command.Code)}), nil
}

// Refused reports whether the readings since the last command say that it failed.
func (t *Transmitter) Refused() bool {
	const resultBits = 0xF0
	return t.outcome != t.outcomeBefore && t.outcome&resultBits != 0
}

func (t *Transmitter) encodeTare(preset wire.Preset) ([]byte, error) {
	if preset.Shown.Kind != wire.Weight {
		return nil, errors.New("the scale shows no weight")
	}
	counts, err := preset.Counts(preset.Shown.Value.Exp)
	if err != nil {
		return nil, err
	}
	stored, value := t.config.Type, big.NewRat(counts, 1)
	if stored.IsFloat() {
		value.SetFloat64(preset.Tare.Float())
	}
	bits, fits := stored.Bits(value)
	if !fits {
		return nil, fmt.Errorf("the tare %s does not fit its register", preset.Tare)
	}
	return t.config.ByteOrder.Split(bits, stored.Words()), nil
}
