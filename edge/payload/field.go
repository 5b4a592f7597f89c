package payload

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// Field picks one field of a payload. In YAML a lone path stands for {from: path}.
type Field struct {
	// From is the field's path, by default the same as its new name.
	From string `yaml:"from"`
	Unit string `yaml:"unit"`
	// Scale multiplies the value, and then Offset is added.
	Scale  *message.Decimal `yaml:"scale"`
	Offset *message.Decimal `yaml:"offset"`
	// Missing are raw values that mean no reading, besides those of the route.
	Missing []string `yaml:"missing"`
	// Label keeps the field as text.
	Label bool `yaml:"label"`
	// Invert turns a motion flag into the field "stable".
	Invert bool `yaml:"invert"`

	// Bits cuts the value from hex text, an array of bytes or a whole number. It is unsigned unless Signed or Float is set.
	Bits   Bits `yaml:"bits"`
	Signed bool `yaml:"signed"`
	Float  bool `yaml:"float"`
	// LittleEndian makes the first byte the lowest.
	LittleEndian bool `yaml:"little_endian"`
}

// UnmarshalText reads the short form.
func (f *Field) UnmarshalText(path []byte) error {
	*f = Field{From: string(path)}
	return nil
}

func (f Field) check(name string) error {
	computed := f.Scale != nil || f.Offset != nil || f.Unit != ""
	switch role := reservedRole(name); {
	case name == "" || len(name) > MaxNameBytes || len(f.From) > MaxNameBytes:
		return fmt.Errorf("a name or path must have 1 to %d bytes", MaxNameBytes)
	case len(f.Unit) > MaxUnitBytes:
		return fmt.Errorf("the unit is over the limit of %d bytes", MaxUnitBytes)
	case role == roleTime:
		return fmt.Errorf("the time is not picked here; write `time: %s` beside `fields:`", cmp.Or(f.From, name))
	case role != roleData && (computed || f.Label), role != roleData && role != roleStable && f.Bits.width > 0:
		return fmt.Errorf("%s is no channel; give only its path", name)
	case f.Invert && role != roleStable:
		return errors.New("invert applies only to the field named stable")
	case f.Label && computed:
		return errors.New("a label has no scale, offset or unit")
	case f.Scale != nil && f.Scale.IsZero():
		return errors.New("a scale of 0 would erase every value")
	case f.Bits.width == 0 && (f.Signed || f.Float || f.LittleEndian):
		return errors.New("signed, float and little_endian need `bits:`, such as 0-15")
	case f.Float && f.Bits.width != 32 && f.Bits.width != 64:
		return errors.New("a float has 32 or 64 bits, such as 0-31")
	}
	return nil
}

// Bits is a range of bits, counted from 0 at the lowest, as an IO-Link device description does.
type Bits struct{ low, width int }

var bitRange = lazyPattern(`^(\d{1,4})(?: *(?:-|\.\.\.?|:) *(\d{1,4}))?$`)

// UnmarshalText reads one bit, or a range such as 16-31 in either order.
func (b *Bits) UnmarshalText(text []byte) error {
	ends := bitRange().FindStringSubmatch(string(text))
	if ends == nil {
		return fmt.Errorf("%q is neither a bit such as 0 nor a range such as 16-31", text)
	}
	first, _ := strconv.Atoi(ends[1]) // The pattern admits only digits.
	last, _ := strconv.Atoi(cmp.Or(ends[2], ends[1]))
	*b = Bits{low: min(first, last), width: max(first, last) - min(first, last) + 1}
	if b.width > 64 {
		return fmt.Errorf("%q is wider than 64 bits", text)
	}
	return nil
}

// readBits gives the number in the field's bits of v.
func (p *pick) readBits(doc *tape.Doc, v tape.Value) (reading, error) {
	isEmpty := len(doc.Text(v)) == 0
	if !doc.IsScalar(v) {
		isEmpty = doc.First(v) == tape.None
	}
	if isEmpty || doc.Kind(v) == tape.Null {
		return reading{missing: true}, nil
	}
	raw, err := p.cut(doc, v)
	value, ok := p.interpret(raw)
	return p.missing.apply(reading{value: value, missing: !ok}), err
}

// maxDataBytes is well above the 32 bytes of IO-Link's process data.
const maxDataBytes = 256

// cut reads the field's bits from hex text, an array of bytes or a whole number.
func (f *Field) cut(doc *tape.Doc, v tape.Value) (raw uint64, err error) {
	var room [maxDataBytes]byte
	var data []byte
	switch doc.Kind(v) {
	case tape.String, tape.Text:
		data, err = appendHex(room[:0], doc.Text(v))
	case tape.Array:
		data, err = appendBytes(room[:0], doc, v)
	default:
		return f.cutNumber(doc.Text(v))
	}
	if err != nil {
		return 0, err
	}
	if top := f.Bits.low + f.Bits.width; top > 8*len(data) {
		return 0, fmt.Errorf("the data has %d bits, and `bits:` asks for bit %d", 8*len(data), top-1)
	}
	if !f.LittleEndian {
		slices.Reverse(data)
	}
	for i := range f.Bits.width {
		bit := f.Bits.low + i
		raw |= uint64(data[bit/8]>>(bit%8)&1) << i
	}
	return raw, nil
}

func appendHex(data, text []byte) (_ []byte, err error) {
	if len(text) > 3*maxDataBytes {
		return nil, notHex(text)
	}
	digits := bytes.TrimPrefix(bytes.TrimPrefix(text, []byte("0x")), []byte("0X"))
	for group := range bytes.FieldsSeq(digits) {
		data, err = hex.AppendDecode(data, group)
		if err != nil || len(data) > maxDataBytes {
			return nil, notHex(text)
		}
	}
	return data, nil
}

func notHex(text []byte) error {
	return fmt.Errorf("%.40q is not hex of at most %d whole bytes, which `bits:` needs", text, maxDataBytes)
}

// appendBytes also takes bytes that are written as signed, as Java and some PLCs do.
func appendBytes(data []byte, doc *tape.Doc, array tape.Value) ([]byte, error) {
	for i, item := range doc.Children(array) {
		value, err := strconv.Atoi(string(doc.Text(item)))
		if err != nil || value < math.MinInt8 || value > math.MaxUint8 || i == maxDataBytes {
			return nil, fmt.Errorf("`bits:` needs an array of at most %d bytes, and item %d is %.40q", maxDataBytes, i+1, doc.Text(item))
		}
		data = append(data, byte(value))
	}
	return data, nil
}

// cutNumber reads the field's bits from a whole number.
func (f *Field) cutNumber(text []byte) (uint64, error) {
	whole, err := strconv.ParseUint(string(text), 10, 64)
	if err != nil {
		negative, err := strconv.ParseInt(string(text), 10, 64)
		if err != nil {
			return 0, fmt.Errorf("%.40q is not a whole number, which `bits:` needs", text)
		}
		whole = uint64(negative)
	}
	return whole >> f.Bits.low & (math.MaxUint64 >> (64 - f.Bits.width)), nil
}

// interpret gives the number that raw bits stand for. It is not ok for a float that is no number.
func (f *Field) interpret(raw uint64) (value message.Decimal, ok bool) {
	var err error
	switch spare := 64 - f.Bits.width; {
	case f.Float && spare > 0:
		value, err = message.DecimalFromFloat(float64(math.Float32frombits(uint32(raw))), 32)
	case f.Float:
		value, err = message.DecimalFromFloat(math.Float64frombits(raw), 64)
	case f.Signed:
		value.Coef = max(int64(raw<<spare)>>spare, -math.MaxInt64)
	case raw > math.MaxInt64:
		value = message.Decimal{Coef: int64(raw/10 + raw%10/5), Exp: 1}
	default:
		value.Coef = int64(raw)
	}
	return value, err == nil
}

// maxExp keeps a converted value, with its 19 digits, within what a device itself may send.
const maxExp = 281

// convert applies the scale and offset. A result that is too large to count is missing.
func (f *Field) convert(number reading) reading {
	if f.Scale != nil {
		number.value = number.value.Mul(*f.Scale)
		number.missing = number.missing || number.value.Exp > maxExp
	}
	if f.Offset != nil {
		number.value = number.value.Add(*f.Offset)
	}
	return number
}
