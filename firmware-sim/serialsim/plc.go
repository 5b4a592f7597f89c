package serialsim

import (
	"cmp"
	"encoding/binary"
	"time"
)

// The Modbus functions that read each table. They name the tables too.
const (
	ReadCoils    = 1
	ReadDiscrete = 2
	ReadHolding  = 3
	ReadInput    = 4
)

// NoReply is an exception code that makes the unit ignore a request.
const NoReply = 0xFF

// Request is what a Modbus master asked for. First is a wire address.
type Request struct {
	Function     byte
	First, Count int
}

// PLCConfig describes a PLC.
type PLCConfig struct {
	// UnitID is 1 if not set.
	UnitID byte
	// TCP gives frames the Modbus TCP header.
	TCP bool
	// Changing makes each register that was never set count up, ten times a second, from its address.
	Changing bool
	// Exception, if set, sees each request, and gives the exception to answer it with, or 0. A write
	// that gets 5, "accepted", is carried out. It must not call the PLC.
	Exception func(Request) byte
	// Registers, if set, gives the answer to each read of registers, or nil for none. It must not call the PLC.
	Registers func(Request) []uint16
}

// PLC is a Modbus unit with all four tables, over the whole address range. Give its Scale to Open.
type PLC struct {
	*Scale
	config PLCConfig
	words  map[cell]uint16
}

type cell struct {
	table   byte
	address int
}

// NewPLC makes a PLC whose registers hold 0.
func NewPLC(config PLCConfig) *PLC {
	p := &PLC{config: config, words: map[cell]uint16{}}
	p.Scale = &Scale{
		config:  Config{UnitID: cmp.Or(config.UnitID, 1)},
		dialect: pick(config.TCP, modbusTCP, modbusRTU)(p.serve),
		began:   time.Now(),
	}
	return p
}

// Store sets registers or bits of the table that the function reads.
func (p *PLC) Store(table byte, first int, words ...uint16) {
	p.locked(func() {
		for i, word := range words {
			p.words[cell{table, first + i}] = word
		}
	})
}

// Load is the reverse of Store.
func (p *PLC) Load(table byte, address int) (word uint16) {
	p.locked(func() { word = p.words[cell{table, address}] })
	return word
}

func (p *PLC) serve(_ *Scale, data []byte) []byte {
	const illegalFunction, accepted, writeCoil, writeOne, writeMany = 1, 5, 5, 6, 16
	request := Request{Function: data[0], First: int(binary.BigEndian.Uint16(data[1:])), Count: int(binary.BigEndian.Uint16(data[3:]))}
	value := uint16(request.Count)
	if request.Function == writeCoil || request.Function == writeOne {
		request.Count = 1
	}
	var exception byte
	if p.config.Exception != nil {
		exception = p.config.Exception(request)
	}
	reply := data[:5]
	switch {
	case exception == NoReply:
		return nil
	case exception != 0 && exception != accepted:
	case p.config.Registers != nil && (request.Function == ReadHolding || request.Function == ReadInput):
		return registersReply(request.Function, p.config.Registers(request))
	case request.Function >= ReadCoils && request.Function <= ReadInput:
		reply = p.read(request)
	case request.Function == writeCoil:
		p.words[cell{ReadCoils, request.First}] = min(value, 1)
	case request.Function == writeOne:
		p.words[cell{ReadHolding, request.First}] = value
	case request.Function == writeMany && len(data) == 6+2*request.Count:
		for i := range request.Count {
			p.words[cell{ReadHolding, request.First + i}] = binary.BigEndian.Uint16(data[6+2*i:])
		}
	default:
		exception = illegalFunction
	}
	return pick(exception == 0, reply, []byte{request.Function | 0x80, exception})
}

func (p *PLC) read(request Request) []byte {
	const illegalValue, mostRegisters, mostBits = 3, 125, 2000
	isBits := request.Function <= ReadDiscrete
	if request.Count > pick(isBits, mostBits, mostRegisters) {
		return []byte{request.Function | 0x80, illegalValue}
	}
	size := pick(isBits, (request.Count+7)/8, 2*request.Count)
	reply := append([]byte{request.Function, byte(size)}, make([]byte, size)...)
	ticks := int(p.Elapsed() / (100 * time.Millisecond))
	for i := range request.Count {
		word, wasSet := p.words[cell{request.Function, request.First + i}]
		if !wasSet && p.config.Changing {
			word = uint16(request.First + i + ticks)
		}
		if isBits {
			reply[2+i/8] |= byte(word&1) << (i % 8)
		} else {
			binary.BigEndian.PutUint16(reply[2+2*i:], word)
		}
	}
	return reply
}
