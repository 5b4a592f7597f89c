package sparkplug

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// datatype is the specification's number for a type. Zero is for none.
type datatype uint32

const (
	typeInt8 datatype = iota + 1
	typeInt16
	typeInt32
	typeInt64
	typeUInt8
	typeUInt16
	typeUInt32
	typeUInt64
	typeFloat
	typeDouble
	typeBoolean
	typeString
	typeDateTime

	// The arrays of the types above follow in the same order.
	typeInt8Array, typeDateTimeArray datatype = 22, 34
)

// isNumber reports whether a null of this type is a missing reading.
func (t datatype) isNumber() bool { return t <= typeDouble }

// needsType reports whether the value means nothing without its data type.
func (v value) needsType() bool {
	return v.form == intValue || v.form == longValue || v.form == bytesValue
}

// appendText appends a single value as JSON would spell it.
func (v value) appendText(text []byte, t datatype) (_ []byte, kind tape.Kind, err error) {
	switch v.form {
	case noValue:
		return text, tape.Null, nil
	case intValue, longValue:
		text, kind = v.appendInteger(text, t)
		return text, kind, nil
	case floatValue:
		text, kind = format.AppendFloat(text, float64(math.Float32frombits(uint32(v.number))), true)
		return text, kind, nil
	case doubleValue:
		text, kind = format.AppendFloat(text, math.Float64frombits(v.number), false)
		return text, kind, nil
	case booleanValue:
		return strconv.AppendBool(text, v.number != 0), tape.Bool, nil
	case stringValue:
		if !utf8.Valid(v.bytes) {
			return text, tape.Text, errors.New("its text is not UTF-8")
		}
		return append(text, v.bytes...), tape.Text, nil
	}
	return hex.AppendEncode(text, v.bytes), tape.Text, nil
}

// appendInteger reads a signed type at its own width. Some nodes extend the sign to 32 or 64 bits, and some do not.
func (v value) appendInteger(text []byte, t datatype) ([]byte, tape.Kind) {
	switch {
	case t == typeInt8:
		return strconv.AppendInt(text, int64(int8(v.number)), 10), tape.Number
	case t == typeInt16:
		return strconv.AppendInt(text, int64(int16(v.number)), 10), tape.Number
	case t == typeInt32, t == typeInt64 && v.form == intValue:
		return strconv.AppendInt(text, int64(int32(v.number)), 10), tape.Number
	case t == typeInt64:
		return strconv.AppendInt(text, int64(v.number), 10), tape.Number
	case t == typeBoolean:
		return strconv.AppendBool(text, v.number != 0), tape.Bool
	case t == typeDateTime:
		return time.UnixMilli(int64(v.number)).UTC().AppendFormat(text, "2006-01-02T15:04:05.000Z"), tape.Text
	case t == typeUInt32, v.form == intValue:
		return strconv.AppendUint(text, uint64(uint32(v.number)), 10), tape.Number
	}
	return strconv.AppendUint(text, v.number, 10), tape.Number
}

// visitor is called with each single value of an array or a data set, and the suffix for its name.
type visitor func(suffix []byte, item value, t datatype) error

// packed says how each type lies in an array.
var packed = [...]struct {
	width int
	form  form
}{
	typeInt8: {1, intValue}, typeInt16: {2, intValue}, typeInt32: {4, intValue}, typeInt64: {8, longValue},
	typeUInt8: {1, intValue}, typeUInt16: {2, intValue}, typeUInt32: {4, intValue}, typeUInt64: {8, longValue},
	typeFloat: {4, floatValue}, typeDouble: {8, doubleValue}, typeDateTime: {8, longValue},
}

func (t datatype) isArray() bool { return t >= typeInt8Array && t <= typeDateTimeArray }

// eachItem visits the items of an array, named by their positions.
func eachItem(data []byte, array datatype, visit visitor) (err error) {
	t := array - typeInt8Array + typeInt8
	var suffix []byte
	count := 0
	add := func(item value) {
		suffix = strconv.AppendInt(append(suffix[:0], '.'), int64(count), 10)
		err = visit(suffix, item, t)
		count++
	}
	switch width := packed[t].width; {
	case t == typeString:
		for len(data) > 0 && err == nil {
			var text []byte
			text, data, _ = bytes.Cut(data, []byte{0})
			add(value{form: stringValue, bytes: text})
		}
	case t == typeBoolean:
		// A count comes first, and then the flags from each byte's highest bit down.
		if len(data) < 4 || uint64(binary.LittleEndian.Uint32(data)) > 8*uint64(len(data)-4) {
			return errors.New("its array of booleans is cut short")
		}
		for uint32(count) < binary.LittleEndian.Uint32(data) && err == nil {
			add(value{form: booleanValue, number: uint64(data[4+count/8] >> (7 - count%8) & 1)})
		}
	case len(data)%width != 0:
		return fmt.Errorf("its array has %d bytes, for items of %d", len(data), width)
	default:
		for ; len(data) > 0 && err == nil; data = data[width:] {
			var word [8]byte
			copy(word[:], data[:width])
			add(value{form: packed[t].form, number: binary.LittleEndian.Uint64(word[:])})
		}
	}
	return err
}

// eachCell visits the cells of a data set, named by their row's position and their column.
func eachCell(data []byte, visit visitor) error {
	columns, types, err := readColumns(data)
	if err != nil {
		return err
	}
	var suffix []byte
	rows := cursor{rest: data}
	for row := int64(0); rows.seek(dataSetRow); row++ {
		cells := cursor{rest: rows.content()}
		for column := 0; cells.seek(rowCell); column++ {
			if column >= min(len(columns), len(types)) {
				return errors.New("a row of its data set has more cells than there are columns and types")
			}
			cell, err := scalarIn(cells.content(), cellValue)
			if err != nil {
				return err
			}
			suffix = strconv.AppendInt(append(suffix[:0], '.'), row, 10)
			suffix = append(append(suffix, '.'), columns[column]...)
			if err := visit(suffix, cell, types[column]); err != nil {
				return err
			}
		}
		if cells.err != nil {
			return cells.err
		}
	}
	return rows.err
}

func readColumns(data []byte) (columns [][]byte, types []datatype, err error) {
	c := cursor{rest: data}
	for c.next() {
		switch {
		case len(columns) > format.MaxChannels:
			return nil, nil, fmt.Errorf("its data set is over the limit of %d columns", format.MaxChannels)
		case c.id == dataSetColumn:
			columns = append(columns, c.content())
		case c.id == dataSetType && c.wire == protowire.BytesType:
			// Packed types are below 128, and so take a byte each.
			for _, t := range c.bytes {
				types = append(types, datatype(t))
			}
		case c.id == dataSetType:
			types = append(types, datatype(c.varint()))
		}
	}
	return columns, types, c.err
}
