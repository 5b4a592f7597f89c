package format

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// SenML is RFC 8428 in JSON.
var SenML = Format{Name: "senml", NamesReadings: true, New: func() Parser { return textParser{isSenML: true} }}

// The fields of a SenML record. The base fields hold for the records that follow too.
const (
	baseName = iota
	baseTime
	baseUnit
	baseValue
	baseSum
	baseVersion
	ownName
	ownTime
	ownUnit
	ownValue
	ownSum
	ownText
	ownFlag
	ownData
	ownUpdateTime
	recordFields
)

// senMLKeys has the key of each field of a record.
type senMLKeys [recordFields]string

// senMLNames are the keys in JSON.
var senMLNames = senMLKeys{"bn", "bt", "bu", "bv", "bs", "bver", "n", "t", "u", "v", "s", "vs", "vb", "vd", "ut"}

// leastAbsolute is the least time that is not relative to now.
var leastAbsolute = message.Decimal{Coef: 1 << 28}

func (keys *senMLKeys) field(key []byte) int {
	return slices.IndexFunc(keys[:], func(known string) bool { return known == string(key) })
}

// detect knows a pack by its first record, which has only these keys, and a base field or a text for a name.
func (keys *senMLKeys) detect(doc *Parsed) bool {
	if doc.Kind(tape.Root) != tape.Array {
		return false
	}
	named := false
	for _, member := range doc.Children(doc.First(tape.Root)) {
		field := keys.field(doc.Key(member))
		if field < 0 {
			return false
		}
		named = named || field < ownName || (field == ownName && doc.Kind(member) == tape.String)
	}
	return named
}

// read groups the readings of the pack that out holds.
func (keys *senMLKeys) read(in *Message, out *Parsed) error {
	if out.Kind(tape.Root) != tape.Array {
		return errors.New("SenML is an array of records")
	}
	out.Grouped = true
	current := record{out: out, source: out.First(tape.Root), defaultUnit: []byte(in.Unit)}
	for i, item := range out.Children(tape.Root) {
		if err := current.read(item, keys); err != nil {
			return fmt.Errorf("SenML record %d: %w", i+1, err)
		}
	}
	return nil
}

// record is the fields in force at one place in a pack.
type record struct {
	out    *Parsed
	fields [recordFields]tape.Value
	// source is the record that gave the base name.
	source      tape.Value
	defaultUnit []byte
}

func (r *record) read(item tape.Value, keys *senMLKeys) error {
	if r.out.Kind(item) != tape.Object {
		return errors.New("is not an object")
	}
	clear(r.fields[ownName:])
	for _, member := range r.out.Children(item) {
		key := r.out.Key(member)
		field := keys.field(key)
		switch mandatory := len(key) > 0 && key[len(key)-1] == '_'; {
		case field >= 0 && r.out.IsScalar(member):
			r.fields[field] = member
		case field >= 0 || mandatory:
			return fmt.Errorf("the field %.40q is not understood, and SenML forbids skipping it", key)
		}
		if field == baseName {
			r.source = item
		}
	}
	seconds, _, err := r.sum(baseTime, ownTime)
	group := Group{Source: r.source, Seconds: seconds, Relative: seconds.Abs().Cmp(leastAbsolute) < 0}
	for field := ownValue; field <= ownData && err == nil; field++ {
		if r.fields[field] != tape.None {
			err = r.add(group, field)
		}
	}
	return err
}

func (r *record) text(field int) []byte { return r.out.Text(r.fields[field]) }

func (r *record) add(group Group, field int) error {
	var nameRoom, numberRoom [64]byte
	name := append(append(nameRoom[:0], r.text(baseName)...), r.text(ownName)...)
	if field > ownSum {
		return r.out.AddReading(group, tape.Text, name, r.text(field))
	}
	unit := r.text(ownUnit)
	if r.fields[ownUnit] == tape.None {
		unit = r.text(baseUnit)
	}
	if len(unit) == 0 {
		unit = r.defaultUnit
	}
	// Beside a value, a sum is its integral over time and so has another unit.
	if field == ownSum && r.fields[ownValue] != tape.None {
		name, unit = append(name, ".sum"...), nil
	}
	total, kind, err := r.sum(baseValue+field-ownValue, field)
	if err != nil {
		return err
	}
	digits, _ := total.AppendText(numberRoom[:0]) // It cannot fail.
	if err := r.out.AddReading(group, kind, name, digits); err != nil {
		return err
	}
	return r.out.AddUnit(unit)
}

// sum adds up those of the fields that are there. Its kind is Null if one of them has no value.
func (r *record) sum(fields ...int) (total message.Decimal, kind tape.Kind, err error) {
	const maxNumberBytes = 64
	kind = tape.Number
	for _, field := range fields {
		if r.fields[field] == tape.None {
			continue
		}
		text := r.text(field)
		number, err := message.ParseDecimal(text)
		if errors.Is(err, message.ErrOutOfRange) || tape.IsNonFinite(text) || string(text) == "null" {
			kind = tape.Null
		} else if err != nil || len(text) > maxNumberBytes {
			return total, kind, fmt.Errorf("%s is %.40q, which is not a number", senMLNames[field], text)
		}
		total = total.Add(number)
	}
	return total, kind, nil
}
