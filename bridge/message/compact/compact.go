// Package compact is the binary form in which the gateway stores its state.
package compact

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// ErrTruncated means that stored bytes end before their last field.
var ErrTruncated = errors.New("stored record is cut short")

// Codec writes or reads fields in the compact form. One function that names a type's fields in
// order thus both writes and reads it.
//
// While reading, the first error sticks and all later fields read as zero.
type Codec struct {
	data    []byte
	reading bool
	err     error
}

// Writer returns a Codec that appends to data.
func Writer(data []byte) Codec { return Codec{data: data} }

// Reader returns a Codec that fills fields from data.
func Reader(data []byte) Codec { return Codec{data: data, reading: true} }

// Reading reports the direction.
func (c *Codec) Reading() bool { return c.reading }

// Data is all that was written, or all that is not yet read.
func (c *Codec) Data() []byte { return c.data }

// Err is the first error in reading.
func (c *Codec) Err() error { return c.err }

func (c *Codec) fail() { c.data, c.err = nil, ErrTruncated }

// put appends a varint. It appends in place, which spares the write barrier of binary.AppendUvarint.
func (c *Codec) put(value uint64) {
	for ; value >= 0x80; value >>= 7 {
		c.data = append(c.data, byte(value)|0x80)
	}
	c.data = append(c.data, byte(value))
}

func (c *Codec) take() uint64 {
	value, size := binary.Uvarint(c.data)
	if size <= 0 {
		c.fail()
		return 0
	}
	c.data = c.data[size:]
	return value
}

func zigzag(value int64) uint64   { return uint64(value<<1 ^ value>>63) }
func unzigzag(value uint64) int64 { return int64(value>>1) ^ -int64(value&1) }

// Uint writes or reads an unsigned varint.
func Uint[T ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64](c *Codec, field *T) {
	if c.reading {
		*field = T(c.take())
	} else {
		c.put(uint64(*field))
	}
}

// Int writes or reads a signed varint: a number, a Time or a time.Duration.
func Int[T ~int | ~int8 | ~int16 | ~int32 | ~int64](c *Codec, field *T) {
	if c.reading {
		*field = T(unzigzag(c.take()))
	} else {
		c.put(zigzag(int64(*field)))
	}
}

// Text writes or reads a string.
func Text[T ~string](c *Codec, field *T) {
	if !c.reading {
		c.put(uint64(len(*field)))
		c.data = append(c.data, *field...)
		return
	}
	var raw []byte
	c.Bytes(&raw)
	*field = T(raw)
}

// List writes or reads a slice, calling item for each element. Each element must take at least one byte.
func List[T any](c *Codec, field *[]T, item func(*Codec, *T)) {
	count := c.length(len(*field))
	if c.reading {
		*field = nil
		if count > 0 {
			*field = make([]T, count)
		}
	}
	for i := range *field {
		item(c, &(*field)[i])
	}
}

// Bytes writes or reads a byte string. What is read shares the Codec's data.
func (c *Codec) Bytes(field *[]byte) {
	size := c.length(len(*field))
	if c.reading {
		*field, c.data = c.data[:size:size], c.data[size:]
	} else {
		c.data = append(c.data, *field...)
	}
}

// length writes or reads a count of bytes or elements, and refuses one that the data cannot hold.
func (c *Codec) length(count int) int {
	if !c.reading {
		c.put(uint64(count))
		return count
	}
	wide := c.take()
	if wide > uint64(len(c.data)) {
		c.fail()
		return 0
	}
	return int(wide)
}

// Bool writes or reads a flag.
func (c *Codec) Bool(field *bool) {
	var flag uint8
	if *field {
		flag = 1
	}
	Uint(c, &flag)
	if c.reading {
		*field = flag != 0
	}
}

// Float writes or reads a float64 exactly.
func (c *Codec) Float(field *float64) {
	switch {
	case !c.reading:
		c.data = binary.BigEndian.AppendUint64(c.data, math.Float64bits(*field))
	case len(c.data) < 8:
		c.fail()
		*field = 0
	default:
		*field, c.data = math.Float64frombits(binary.BigEndian.Uint64(c.data)), c.data[8:]
	}
}

// maxStoredExp is beyond any product of parsed values. Arithmetic takes a step for each power of ten.
const maxStoredExp = 4096

// Decimal writes or reads a Decimal.
func (c *Codec) Decimal(field *message.Decimal) {
	if !c.reading {
		c.put(zigzag(field.Coef))
		c.put(zigzag(int64(field.Exp)))
		return
	}
	Int(c, &field.Coef)
	Int(c, &field.Exp)
	if field.Exp > maxStoredExp || field.Exp < -maxStoredExp {
		*field = message.Decimal{}
		c.data, c.err = nil, message.ErrOutOfRange
	}
}
