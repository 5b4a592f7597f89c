package message

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Quantity is a number that a person wrote, such as 50 g or 9.9. With no Unit, it is in the unit of
// whatever it is compared with.
type Quantity struct {
	Value Decimal
	Unit  string
}

// massUnits names the keys of gramsPerUnit, for error messages.
const massUnits = "mg, g, kg, t, lb, oz, ozt, dwt, ct or GN"

// gramsPerUnit holds the exact definitions. It lacks "ton" and "gr", which each mean several things.
var gramsPerUnit = map[string]Decimal{
	"mg": {1, -3}, "g": {1, 0}, "kg": {1, 3}, "t": {1, 6}, "ct": {2, -1},
	"lb": {45359237, -5}, "lbs": {45359237, -5}, "oz": {28349523125, -9},
	"ozt": {311034768, -7}, "dwt": {155517384, -8}, "gn": {6479891, -8},
}

// convertedDigits is how many significant digits a conversion keeps when it has to divide.
const convertedDigits = 10

// CheckMassUnit refuses a unit that Quantity.In cannot convert. Letter case does not matter.
func CheckMassUnit(unit string) error {
	if _, known := gramsPerUnit[strings.ToLower(unit)]; !known {
		return fmt.Errorf("%.20q is not a unit of weight: use %s", unit, massUnits)
	}
	return nil
}

// In gives the quantity in another unit. Into a metric unit that is exact. If either unit is
// empty, the number stays as it is. ok is false if the units differ and are not both of mass.
func (q Quantity) In(unit string) (value Decimal, ok bool) {
	if q.Unit == "" || unit == "" || strings.EqualFold(q.Unit, unit) {
		return q.Value, true
	}
	from, knowsFrom := gramsPerUnit[strings.ToLower(q.Unit)]
	to, knowsTo := gramsPerUnit[strings.ToLower(unit)]
	if !knowsFrom || !knowsTo {
		return Decimal{}, false
	}
	grams := q.Value.Mul(from)
	if to.Coef == 1 {
		return Decimal{grams.Coef, grams.Exp - to.Exp}, true
	}
	value, err := ParseDecimal(strconv.FormatFloat(grams.Float()/to.Float(), 'g', convertedDigits, 64))
	return value, err == nil
}

func (q Quantity) String() string { return strings.TrimSpace(q.Value.String() + " " + q.Unit) }

// UnmarshalText reads a number and an optional unit of mass, with or without a space between.
func (q *Quantity) UnmarshalText(text []byte) error {
	whole := strings.TrimSpace(string(text))
	number := strings.TrimRightFunc(whole, unicode.IsLetter)
	unit := whole[len(number):]
	value, err := ParseDecimal(strings.TrimSpace(number))
	if err != nil {
		return fmt.Errorf("%.40q: %w; write it with a decimal point, and a weight perhaps with a unit, such as 9.9 kg", whole, err)
	}
	if unit != "" {
		if err := CheckMassUnit(unit); err != nil {
			return err
		}
	}
	*q = Quantity{value, unit}
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (q Quantity) MarshalText() ([]byte, error) { return []byte(q.String()), nil }
