package modbus

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Type is how a value is stored in registers.
type Type string

// The types. Bit and Text are not Numbers.
const (
	Int16   Type = "int16"
	Uint16  Type = "uint16"
	Int32   Type = "int32"
	Uint32  Type = "uint32"
	Int64   Type = "int64"
	Uint64  Type = "uint64"
	Float32 Type = "float32"
	Float64 Type = "float64"
	Bit     Type = "bit"
	Text    Type = "text"
)

// Numbers lists the types that fill whole registers with a number.
var Numbers = []Type{Uint16, Int16, Uint32, Int32, Float32, Uint64, Int64, Float64}

// UnmarshalText takes any letter case, and the other names that mean only one thing.
func (t *Type) UnmarshalText(text []byte) error {
	*t = Type(strings.ToLower(string(text)))
	switch *t {
	case "float", "real":
		*t = Float32
	case "double":
		*t = Float64
	case "bool":
		*t = Bit
	case "string":
		*t = Text
	}
	if !slices.Contains(Numbers, *t) && *t != Bit && *t != Text {
		return fmt.Errorf("%q is not int16, uint16, int32, uint32, int64, uint64, float32, float64, bit or text", text)
	}
	return nil
}

// Words is the number of registers that a number or a bit takes.
func (t Type) Words() int {
	switch t {
	case Int32, Uint32, Float32:
		return 2
	case Int64, Uint64, Float64:
		return 4
	}
	return 1
}

// IsFloat reports whether the type is Float32 or Float64.
func (t Type) IsFloat() bool { return t == Float32 || t == Float64 }

// IsSigned reports whether the type is an integer that can be negative.
func (t Type) IsSigned() bool { return t == Int16 || t == Int32 || t == Int64 }

// Number reads a value's bits. It reports false for a float that is no number.
func (t Type) Number(bits uint64) (message.Decimal, bool) {
	const firstInexact = 1e18
	var value message.Decimal
	var err error
	spare := 64 - 16*t.Words()
	signed := int64(bits<<spare) >> spare
	switch {
	case t == Float32:
		value, err = message.DecimalFromFloat(float64(math.Float32frombits(uint32(bits))), 32)
	case t == Float64:
		value, err = message.DecimalFromFloat(math.Float64frombits(bits), 64)
	case t.IsSigned() && signed > -firstInexact && signed < firstInexact:
		value.Coef = signed
	case t.IsSigned():
		value, err = message.ParseDecimal(strconv.FormatInt(signed, 10))
	case bits < firstInexact:
		value.Coef = int64(bits)
	default:
		value, err = message.ParseDecimal(strconv.FormatUint(bits, 10))
	}
	return value, err == nil
}

// Bits is the reverse of Number. It reports false if the type cannot hold the value; floats round it.
func (t Type) Bits(value *big.Rat) (uint64, bool) {
	switch t {
	case Float32:
		rounded, _ := value.Float32()
		return uint64(math.Float32bits(rounded)), !math.IsInf(float64(rounded), 0)
	case Float64:
		rounded, _ := value.Float64()
		return math.Float64bits(rounded), !math.IsInf(rounded, 0)
	}
	whole, size := value.Num(), 16*t.Words()
	if t == Bit {
		size = 1
	}
	if !t.IsSigned() {
		return whole.Uint64(), value.IsInt() && whole.Sign() >= 0 && whole.BitLen() <= size
	}
	rest := whole.Int64() >> (size - 1)
	return uint64(whole.Int64()), value.IsInt() && whole.IsInt64() && (rest == 0 || rest == -1)
}

// Order says where a number's bytes lie on the wire, with A the highest of a 32-bit one. Empty means ABCD.
type Order string

// The orders. For 64 bits, CDAB and DCBA reverse all four words.
const (
	ABCD Order = "ABCD"
	CDAB Order = "CDAB"
	BADC Order = "BADC"
	DCBA Order = "DCBA"
)

// Orders lists them, the most usual first.
var Orders = []Order{ABCD, CDAB, BADC, DCBA}

// UnmarshalText takes any letter case.
func (o *Order) UnmarshalText(text []byte) error {
	*o = Order(strings.ToUpper(string(text)))
	if !slices.Contains(Orders, *o) {
		return fmt.Errorf("%q is not ABCD (high word first), CDAB (low word first), BADC or DCBA (those with each word's bytes swapped)", text)
	}
	return nil
}

func (o Order) bytes() binary.ByteOrder {
	if o == BADC || o == DCBA {
		return binary.LittleEndian
	}
	return binary.BigEndian
}

// shift gives the place in the number of one of its words on the wire.
func (o Order) shift(word, words int) int {
	if o == CDAB || o == DCBA {
		return 16 * word
	}
	return 16 * (words - 1 - word)
}

// Join gives the bits of a number of up to four registers.
func (o Order) Join(data []byte) (bits uint64) {
	words := len(data) / 2
	for word := range words {
		bits |= uint64(o.bytes().Uint16(data[2*word:])) << o.shift(word, words)
	}
	return bits
}

// Split is the reverse of Join.
func (o Order) Split(bits uint64, words int) []byte {
	data := make([]byte, 2*words)
	for word := range words {
		o.bytes().PutUint16(data[2*word:], uint16(bits>>o.shift(word, words)))
	}
	return data
}

// Text reads two characters from each register, up to the first NUL and without padding. Only the
// order of each register's own bytes matters.
func (o Order) Text(data []byte) string {
	text := make([]byte, 0, len(data))
	for word := range slices.Chunk(data, 2) {
		text = binary.BigEndian.AppendUint16(text, o.bytes().Uint16(word))
	}
	before, _, _ := strings.Cut(string(text), "\x00")
	return strings.ToValidUTF8(strings.TrimSpace(before), "\uFFFD")
}

// ParseUint reads a number of up to that many bits as manuals write it: in decimal, even with leading
// zeros, or in hexadecimal behind 0x.
func ParseUint(text string, bits int) (uint64, error) {
	if hex, isHex := strings.CutPrefix(strings.ToLower(text), "0x"); isHex {
		return strconv.ParseUint(hex, 16, bits)
	}
	return strconv.ParseUint(text, 10, bits)
}
