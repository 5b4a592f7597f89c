package message

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"
)

// Decimal is Coef × 10^Exp. It keeps the digits that a device showed: 12.340 is {12340, -3} and
// prints as 12.340. Arithmetic is exact while the result fits 18 digits, and rounds beyond that.
type Decimal struct {
	Coef int64
	Exp  int32
}

const (
	// maxMagnitude keeps every parsed value, and sums of many, within a consumer's float64.
	maxMagnitude = 300
	minExp       = -400
	// maxPlainZeros is how many padding zeros print before the form changes to an exponent.
	maxPlainZeros = 20
)

var (
	// ErrNotANumber means that the text is no decimal number.
	ErrNotANumber = errors.New("not a number")
	// ErrOutOfRange means that the text is a number too large to count.
	ErrOutOfRange = errors.New("number out of range")
)

var powersOfTen = func() (powers [19]int64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = powers[i-1] * 10
	}
	return powers
}()

// ParseDecimal reads an optional sign, digits with an optional point, and an optional exponent.
// It allows leading zeros, but no spaces or commas. It does not allocate.
func ParseDecimal[Text string | []byte](text Text) (Decimal, error) {
	at, negative := parseSign(text, 0)
	value, isPlain := parsePlain(text, at)
	if !isPlain {
		return parseAny(text, at, negative)
	}
	if negative {
		value = value.Neg()
	}
	return value, nil
}

// parsePlain reads the usual number quickly: digits with at most one point, too few to overflow.
func parsePlain[Text string | []byte](text Text, at int) (value Decimal, ok bool) {
	if len(text)-at >= len(powersOfTen) {
		return value, false
	}
	coef, end := appendDigits(0, text, at)
	if end == len(text) || text[end] != '.' {
		return Decimal{Coef: coef}, end == len(text) && end > at
	}
	point := end
	coef, end = appendDigits(coef, text, point+1)
	return Decimal{coef, int32(point + 1 - end)}, end == len(text) && end > at+1
}

// appendDigits gives coef followed by the digits from at, and where they end.
func appendDigits[Text string | []byte](coef int64, text Text, at int) (_ int64, end int) {
	for ; uint(at) < uint(len(text)) && text[at]-'0' <= 9; at++ {
		coef = coef*10 + int64(text[at]-'0')
	}
	return coef, at
}

// parseAny reads the digits from at, and their exponent.
func parseAny[Text string | []byte](text Text, at int, negative bool) (Decimal, error) {
	var value Decimal
	var digits, significant int
	var pointSeen, full bool
	for ; at < len(text); at++ {
		char := text[at]
		if char == '.' && !pointSeen {
			pointSeen = true
			continue
		}
		if char < '0' || char > '9' {
			break
		}
		digit := int64(char - '0')
		digits++
		if !full && value.Coef > (math.MaxInt64-10)/10 {
			full = true
			value.Coef += digit / 5
			if significant < len(powersOfTen) && value.Coef == powersOfTen[significant] {
				significant++
			}
		}
		if full {
			value.Exp++
		} else {
			value.Coef = value.Coef*10 + digit
		}
		if !full && value.Coef != 0 {
			significant++
		}
		if pointSeen {
			value.Exp--
		}
	}
	exponent, ok := parseExponent(text, at)
	if digits == 0 || !ok {
		return Decimal{}, ErrNotANumber
	}
	value.Exp += exponent
	switch {
	case value.Exp < minExp, value.Coef == 0 && value.Exp > 0:
		return Decimal{}, nil
	case int(value.Exp)+significant > maxMagnitude:
		return Decimal{}, ErrOutOfRange
	case negative:
		return value.Neg(), nil
	}
	return value, nil
}

func parseSign[Text string | []byte](text Text, at int) (next int, negative bool) {
	if at < len(text) && (text[at] == '-' || text[at] == '+') {
		return at + 1, text[at] == '-'
	}
	return at, false
}

// parseExponent reads the rest of text, which must be empty or an exponent.
func parseExponent[Text string | []byte](text Text, at int) (exponent int32, ok bool) {
	if at == len(text) {
		return 0, true
	}
	if text[at] != 'e' && text[at] != 'E' {
		return 0, false
	}
	at, negative := parseSign(text, at+1)
	if at == len(text) {
		return 0, false
	}
	for ; at < len(text); at++ {
		if text[at] < '0' || text[at] > '9' {
			return 0, false
		}
		exponent = min(exponent*10+int32(text[at]-'0'), 1e8)
	}
	if negative {
		return -exponent, true
	}
	return exponent, true
}

// MustDecimal is ParseDecimal for constants. It panics on bad text.
func MustDecimal(text string) Decimal {
	value, err := ParseDecimal(text)
	if err != nil {
		panic(fmt.Sprintf("decimal %q: %v", text, err))
	}
	return value
}

// DecimalFromFloat gives the shortest decimal that reads back as value at bitSize, 32 or 64.
func DecimalFromFloat(value float64, bitSize int) (Decimal, error) {
	var scratch [32]byte
	return ParseDecimal(strconv.AppendFloat(scratch[:0], value, 'e', -1, bitSize))
}

// IsZero reports whether the value is 0, at any number of places.
func (d Decimal) IsZero() bool { return d.Coef == 0 }

// Sign is -1, 0 or 1.
func (d Decimal) Sign() int { return cmp.Compare(d.Coef, 0) }

// Neg is -d.
func (d Decimal) Neg() Decimal { return Decimal{-d.Coef, d.Exp} }

// Abs is d without its sign.
func (d Decimal) Abs() Decimal { return Decimal{max(d.Coef, -d.Coef), d.Exp} }

// Add is d + other, with the places of the finer one.
func (d Decimal) Add(other Decimal) Decimal {
	if d.Exp != other.Exp {
		d, other = align(d, other)
	}
	sum := d.Coef + other.Coef
	if overflow := (d.Coef^sum)&(other.Coef^sum) < 0; overflow || sum == math.MinInt64 {
		return Decimal{shiftRight(d.Coef, 1) + shiftRight(other.Coef, 1), d.Exp + 1}
	}
	return Decimal{sum, d.Exp}
}

// Sub is d - other.
func (d Decimal) Sub(other Decimal) Decimal { return d.Add(other.Neg()) }

// Mul is d × other.
func (d Decimal) Mul(other Decimal) Decimal {
	high, low := bits.Mul64(uint64(d.Abs().Coef), uint64(other.Abs().Coef))
	exp := d.Exp + other.Exp
	var dropped uint64
	for high != 0 || low >= math.MaxInt64 {
		low, dropped = bits.Div64(high%10, low, 10)
		high /= 10
		exp++
	}
	return Decimal{int64(low+dropped/5) * int64(d.Sign()*other.Sign()), exp}
}

// Cmp is -1, 0 or 1 as d is below, equal to or above other. 1.0 equals 1.
func (d Decimal) Cmp(other Decimal) int {
	if d.Exp != other.Exp {
		d, other = align(d, other)
	}
	return cmp.Compare(d.Coef, other.Coef)
}

// Round gives d as a multiple of 10^exp, rounding halves away from zero. It adds no places.
func (d Decimal) Round(exp int32) Decimal {
	if exp <= d.Exp {
		return d
	}
	return Decimal{shiftRight(d.Coef, exp-d.Exp), exp}
}

// Float is d as a float64, to within rounding.
func (d Decimal) Float() float64 {
	if places := uint32(-d.Exp); places < uint32(len(powersOfTen)) {
		return float64(d.Coef) / float64(powersOfTen[places])
	}
	return d.wideFloat()
}

func (d Decimal) wideFloat() float64 {
	switch {
	case d.Exp >= 0:
		return float64(d.Coef) * math.Pow10(int(d.Exp))
	case d.Exp < -maxMagnitude:
		return float64(d.Coef) / math.Pow10(maxMagnitude) / math.Pow10(int(-d.Exp)-maxMagnitude)
	}
	return float64(d.Coef) / math.Pow10(int(-d.Exp))
}

// align gives both the same exponent: the finer one as far as the coarser value has room for it.
func align(a, b Decimal) (Decimal, Decimal) {
	coarse, fine := &a, &b
	if a.Exp < b.Exp {
		coarse, fine = &b, &a
	}
	if coarse.Coef == 0 {
		coarse.Exp = fine.Exp
	}
	for coarse.Exp > fine.Exp && coarse.Abs().Coef <= math.MaxInt64/10 {
		coarse.Coef *= 10
		coarse.Exp--
	}
	*fine = fine.Round(coarse.Exp)
	return a, b
}

func shiftRight(coef int64, places int32) int64 {
	if int(places) >= len(powersOfTen) {
		return 0
	}
	divisor := powersOfTen[places]
	return coef/divisor + coef%divisor*2/divisor
}

// AppendText appends d as a JSON number.
func (d Decimal) AppendText(text []byte) ([]byte, error) {
	var scratch [20]byte
	digits := strconv.AppendInt(scratch[:0], d.Abs().Coef, 10)
	if d.Coef < 0 {
		text = append(text, '-')
	}
	const zeros = "00000000000000000000"
	whole := len(digits) + int(d.Exp)
	switch {
	case d.Coef == 0 && (d.Exp > 0 || whole < -maxPlainZeros):
		return append(text, '0'), nil
	case d.Exp > maxPlainZeros || whole < -maxPlainZeros:
		text = append(text, digits[0])
		if len(digits) > 1 {
			text = append(append(text, '.'), digits[1:]...)
		}
		return strconv.AppendInt(append(text, 'e'), int64(whole-1), 10), nil
	case d.Exp >= 0:
		return append(append(text, digits...), zeros[:d.Exp]...), nil
	case whole > 0:
		return append(append(append(text, digits[:whole]...), '.'), digits[whole:]...), nil
	}
	return append(append(append(text, "0."...), zeros[:-whole]...), digits...), nil
}

func (d Decimal) String() string {
	text, _ := d.AppendText(nil)
	return string(text)
}

// MarshalJSON writes a JSON number with d's own digits.
func (d Decimal) MarshalJSON() ([]byte, error) { return d.AppendText(nil) }

// UnmarshalJSON reads a number, quoted or not.
func (d *Decimal) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	if len(text) >= 2 && text[0] == '"' {
		text = text[1 : len(text)-1]
	}
	return d.UnmarshalText(text)
}

// UnmarshalText reads what ParseDecimal does.
func (d *Decimal) UnmarshalText(text []byte) error {
	value, err := ParseDecimal(text)
	if err != nil {
		return fmt.Errorf("%.40q: %w", text, err)
	}
	*d = value
	return nil
}
