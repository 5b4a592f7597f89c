package serialsim

import (
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// transmitter is a register map. Addresses are those on the wire.
type transmitter struct {
	readFunction byte
	read         func(s *Scale) []uint16
	// A new code in the command register runs a command; a preset tare's value follows it.
	command uint16
	codes   map[uint16]message.Type
}

// outcomeSlot is where a Scale's registers keep the command status. No master can write there.
const outcomeSlot = 0xFFFF

func twoWords(value message.Decimal) (high, low uint16) {
	return uint16(counts(value) >> 16), uint16(counts(value))
}

var laumas = transmitter{
	readFunction: 3, command: 5, codes: map[uint16]message.Type{7: tare, 8: zero, 9: clearTare},
	read: func(s *Scale) []uint16 {
		d := s.show()
		registers := make([]uint16, 14)
		serial, _ := strconv.Atoi(s.config.Serial)
		registers[3] = uint16(serial)
		grossNegative := d.gross.Sign() < 0 || d.condition == message.Underload
		registers[6] = uint16(flags(false, false, d.condition == message.Overload, false, d.condition == message.Underload, false, false, grossNegative)) |
			uint16(flags(d.net.Sign() < 0, false, d.tared(), d.stable, d.net.IsZero()))<<8
		registers[7], registers[8] = twoWords(d.gross)
		registers[9], registers[10] = twoWords(d.net)
		registers[13] = map[string]uint16{"g": 1, "t": 2, "lb": 3}[d.unit]<<8 | uint16(6+3*places(d.net))
		return registers
	},
}

var diniDGT = transmitter{
	readFunction: 4, command: 0, codes: map[uint16]message.Type{1: zero, 2: tare, 3: preset, 0x22: reset},
	read: func(s *Scale) []uint16 {
		d := s.show()
		registers := make([]uint16, 6)
		registers[0], registers[1] = twoWords(d.gross)
		registers[2], registers[3] = twoWords(d.net)
		registers[4] = uint16(flags(d.net.Sign() < 0, d.gross.Sign() < 0, d.stable,
			d.condition == message.Underload, d.condition == message.Overload, d.tared()))
		registers[5] = s.registers[outcomeSlot]
		return registers
	},
}

// serve answers a function code and its data.
func (t transmitter) serve(s *Scale, request []byte) []byte {
	const illegalFunction, illegalAddress, writeMany, writable = 1, 2, 16, 100
	function := request[0]
	first, count := int(binary.BigEndian.Uint16(request[1:])), int(binary.BigEndian.Uint16(request[3:]))
	switch registers := t.read(s); {
	case function == t.readFunction && first+count <= len(registers):
		return registersReply(function, registers[first:first+count])
	case function == writeMany && first+count <= writable && len(request) == 6+2*count:
		before := s.registers[t.command]
		for i := range count {
			s.registers[uint16(first+i)] = binary.BigEndian.Uint16(request[6+2*i:])
		}
		if code := s.registers[t.command]; code != before && code != 0 {
			t.run(s, code)
		}
		return request[:5]
	}
	return []byte{function | 0x80, pick[byte](function == t.readFunction || function == writeMany, illegalAddress, illegalFunction)}
}

// registersReply answers a read. It gives no reply for nil.
func registersReply(function byte, words []uint16) []byte {
	if words == nil {
		return nil
	}
	reply := []byte{function, byte(2 * len(words))}
	for _, word := range words {
		reply = binary.BigEndian.AppendUint16(reply, word)
	}
	return reply
}

func (t transmitter) run(s *Scale, code uint16) {
	const notAllowed = 3
	value := uint32(s.registers[t.command+1])<<16 | uint32(s.registers[t.command+2])
	refused := s.obey(t.codes[code], fmt.Sprintf("%de-%d", value, places(s.show().net)), "", "refused") != ""
	s.registers[outcomeSlot] = code<<8 | pick[uint16](refused, notAllowed<<4, 0) | (s.registers[outcomeSlot]+1)&15
}

func withCRC(frame []byte) string {
	crc := uint16(0xFFFF)
	for _, char := range frame {
		crc ^= uint16(char)
		for range 8 {
			crc = crc>>1 ^ crc&1*0xA001
		}
	}
	return string(binary.LittleEndian.AppendUint16(frame, crc))
}

// server answers a function code and its data. No reply means silence.
type server func(s *Scale, request []byte) []byte

func modbusRTU(serve server) dialect {
	const shortest = 8
	return dialect{
		cut: func(input string) int {
			if len(input) < shortest {
				return 0
			}
			length := pick(input[1] == 16, 9+int(input[6]), shortest)
			if len(input) < length {
				return 0
			}
			// Drop a byte at a time until a request lines up.
			return pick(withCRC([]byte(input[:length-2])) == input[:length], length, 1)
		},
		answer: func(s *Scale, request string) string {
			if len(request) < shortest || request[0] != s.config.UnitID {
				return ""
			}
			reply := serve(s, []byte(request[1:len(request)-2]))
			return pick(reply == nil, "", withCRC(append([]byte{request[0]}, reply...)))
		},
	}
}

func modbusTCP(serve server) dialect {
	const header, shortest = 7, 12
	return dialect{
		cut: func(input string) int {
			if len(input) < shortest {
				return 0
			}
			if input[2:5] != "\x00\x00\x00" || input[5] < shortest-header+1 {
				return 1
			}
			length := header - 1 + int(input[5])
			return pick(len(input) >= length, length, 0)
		},
		answer: func(s *Scale, request string) string {
			if len(request) < shortest || request[header-1] != s.config.UnitID {
				return ""
			}
			reply := serve(s, []byte(request[header:]))
			if reply == nil {
				return ""
			}
			return request[:5] + string([]byte{byte(len(reply) + 1), s.config.UnitID}) + string(reply)
		},
	}
}
