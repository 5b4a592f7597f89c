package inbox

import (
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
)

// blockSize is how many numbers of a series share a row. It is part of the stored format.
const blockSize = 64

var errDamaged = errors.New("a row of weighbridge_receipts is damaged")

// entry is one receipt within its block.
type entry struct {
	// place is the series number modulo blockSize.
	place uint64
	id    packedID
	// millis is the message's time.
	millis int64
}

// packedID is an id whose final number, if it has one, stands apart. A gateway's ids differ in little else.
type packedID struct {
	stem string
	// number is -1 if the stem is the whole id.
	number int64
}

func pack(id string) packedID {
	stem := strings.TrimRight(id, "0123456789")
	digits := id[len(stem):]
	number, err := strconv.ParseInt(digits, 10, 62)
	if err != nil || (digits[0] == '0' && len(digits) > 1) {
		return packedID{id, -1}
	}
	return packedID{stem, number}
}

func (p packedID) String() string {
	if p.number < 0 {
		return p.stem
	}
	return p.stem + strconv.FormatInt(p.number, 10)
}

// encodeBlock writes each entry against the one before it, or against zeros:
//
//	uvarint  place × 2, plus 1 if the stem differs
//	uvarint  the stem's length, and then its bytes, if it differs
//	varint   the difference in number
//	varint   the difference in millis
func encodeBlock(entries []entry) []byte {
	encoded := make([]byte, 0, 32+8*len(entries))
	var previous entry
	for _, next := range entries {
		if next.id.stem == previous.id.stem {
			encoded = binary.AppendUvarint(encoded, 2*next.place)
		} else {
			encoded = binary.AppendUvarint(encoded, 2*next.place+1)
			encoded = binary.AppendUvarint(encoded, uint64(len(next.id.stem)))
			encoded = append(encoded, next.id.stem...)
		}
		encoded = binary.AppendVarint(encoded, next.id.number-previous.id.number)
		encoded = binary.AppendVarint(encoded, next.millis-previous.millis)
		previous = next
	}
	return encoded
}

// decodeBlock appends to entries.
func decodeBlock(entries []entry, encoded []byte) ([]entry, error) {
	var current entry
	for len(encoded) > 0 {
		head, size := binary.Uvarint(encoded)
		if size <= 0 || head/2 >= blockSize {
			return nil, errDamaged
		}
		current.place, encoded = head/2, encoded[size:]
		if head%2 == 1 {
			length, size := binary.Uvarint(encoded)
			if size <= 0 || length > uint64(len(encoded)-size) {
				return nil, errDamaged
			}
			encoded = encoded[size:]
			current.id.stem, encoded = string(encoded[:length]), encoded[length:]
		}
		for _, field := range [...]*int64{&current.id.number, &current.millis} {
			difference, size := binary.Varint(encoded)
			if size <= 0 {
				return nil, errDamaged
			}
			*field += difference
			encoded = encoded[size:]
		}
		entries = append(entries, current)
	}
	return entries, nil
}
