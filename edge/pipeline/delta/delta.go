// Package delta stores a record as its difference from the one before. It suits records of a few
// hundred bytes in which many short fields change, and some change their length.
//
// A delta is a row of steps, with a position in the old record that starts at 0:
//
//   - A byte other than 0 copies as many old bytes as its top five bits say. Then as many new bytes
//     as its low three bits say follow it, and take the place of that many old ones.
//   - The byte 0 is followed by a signed varint, which is added to the position.
package delta

import (
	"encoding/binary"
	"math/bits"
)

const (
	literalBits = 3
	maxLiteral  = 1<<literalBits - 1
	maxCopy     = 1<<(8-literalBits) - 1
	moveStep    = 0

	// shortestCopy is the least that pays for a step, and anchorBytes the least that pays for a move.
	shortestCopy = 2
	anchorBytes  = 4
)

// Encoder holds working memory. Its zero value is ready for use.
type Encoder struct {
	// anchors has, by hash, a position in the old record at which those bytes may stand.
	anchors [1 << 10]uint16
}

func anchorOf(data []byte) (value, hash uint32) {
	const oddMultiplier = 0x9E3779B1
	value = binary.LittleEndian.Uint32(data)
	return value, value * oddMultiplier >> (32 - 10)
}

// Append appends the delta that turns old into record.
func (e *Encoder) Append(delta, old, record []byte) []byte {
	for at := len(old) - anchorBytes; at >= 0; at-- {
		_, hash := anchorOf(old[at:])
		e.anchors[hash] = uint16(at)
	}
	for position := 0; len(record) > 0; {
		copied := commonPrefix(record, from(old, position))
		position += copied
		literal, next := e.nextMatch(old, record[copied:], position)
		delta = appendSteps(delta, copied, record[copied:][:literal])
		if move := next - position - literal; move != 0 {
			delta = binary.AppendVarint(append(delta, moveStep), int64(move))
		}
		record, position = record[copied+literal:], next
	}
	return delta
}

// nextMatch gives how many bytes of record are new, and where in old those after them stand.
func (e *Encoder) nextMatch(old, record []byte, position int) (literal, next int) {
	for ; literal+anchorBytes <= len(record); literal++ {
		value, hash := anchorOf(record[literal:])
		inPlace := from(old, position+literal)
		if len(inPlace) >= shortestCopy && binary.LittleEndian.Uint16(inPlace) == uint16(value) {
			return literal, position + literal
		}
		moved := from(old, int(e.anchors[hash]))
		if len(moved) >= anchorBytes && binary.LittleEndian.Uint32(moved) == value {
			return literal, len(old) - len(moved)
		}
	}
	return len(record), position + len(record)
}

func from(data []byte, position int) []byte { return data[min(position, len(data)):] }

func commonPrefix(a, b []byte) (length int) {
	limit := min(len(a), len(b))
	for ; length+8 <= limit; length += 8 {
		if differs := binary.LittleEndian.Uint64(a[length:]) ^ binary.LittleEndian.Uint64(b[length:]); differs != 0 {
			return length + bits.TrailingZeros64(differs)/8
		}
	}
	for length < limit && a[length] == b[length] {
		length++
	}
	return length
}

func appendSteps(delta []byte, copied int, literal []byte) []byte {
	for ; copied > maxCopy; copied -= maxCopy {
		delta = append(delta, maxCopy<<literalBits)
	}
	for copied > 0 || len(literal) > 0 {
		count := min(len(literal), maxLiteral)
		delta = append(delta, byte(copied<<literalBits|count))
		delta = append(delta, literal[:count]...)
		copied, literal = 0, literal[count:]
	}
	return delta
}

// Apply gives the record that a delta makes of old. It reports false if the delta does not fit.
func Apply(old, delta []byte) (record []byte, fits bool) {
	var position int64
	for len(delta) > 0 {
		step := delta[0]
		delta = delta[1:]
		if step == moveStep {
			move, size := binary.Varint(delta)
			position += move
			if size <= 0 || position < 0 || position > int64(len(old)) {
				return nil, false
			}
			delta = delta[size:]
			continue
		}
		copied, literal := int(step>>literalBits), int(step&maxLiteral)
		source := from(old, int(position))
		if copied > len(source) || literal > len(delta) {
			return nil, false
		}
		record = append(record, source[:copied]...)
		record = append(record, delta[:literal]...)
		delta = delta[literal:]
		position += int64(copied + literal)
	}
	return record, true
}
