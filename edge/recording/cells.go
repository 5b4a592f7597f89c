package recording

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/timestamp"
)

// numbers reads the numbers of one column.
type numbers struct {
	// mark is the decimal mark, once a number has shown it. fallback is the one that is usual in
	// such a file, if any.
	mark, fallback byte
}

var (
	// eitherWay matches a number such as 1,234 whose mark may be a decimal one or group thousands.
	eitherWay = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)
	grouped   = regexp.MustCompile(`^[-+]?\d{1,3}([.,'’\p{Zs}]\d{2,3})*[.,'’\p{Zs}]\d{3}$`)
	signs     = strings.NewReplacer("−", "-", "- ", "-", "+ ", "+")
)

// markOf gives the decimal mark that a number shows, or 0.
func markOf(number string) byte {
	last := strings.LastIndexAny(number, ".,")
	if last < 0 || eitherWay.MatchString(number) || strings.Count(number, number[last:last+1]) > 1 || strings.Contains(number, ":") {
		return 0
	}
	return number[last]
}

func findMark(rows [][]string, column int) (mark byte) {
	for i := 0; i < len(rows) && mark == 0; i++ {
		number, _ := cutUnit(at(rows[i], column))
		mark = markOf(signs.Replace(number))
	}
	return mark
}

func cutUnit(cell string) (number, unit string) {
	number = strings.TrimRightFunc(cell, unicode.IsLetter)
	return strings.TrimSpace(number), cell[len(number):]
}

func (n *numbers) parse(text string) (message.Decimal, error) {
	value, err := message.ParseDecimal(text)
	if err == nil && (n.mark == '.' || !strings.Contains(text, ".")) {
		return value, nil
	}
	number := signs.Replace(text)
	if n.mark == 0 {
		n.mark = markOf(number)
	}
	mark := cmp.Or(n.mark, n.fallback, '.')
	if n.mark == 0 && eitherWay.MatchString(number) && strings.IndexByte(number, n.fallback) < 0 {
		return value, fmt.Errorf("%.40q may have decimals or thousands: give the decimal mark, with --decimal . or --decimal ,", text)
	}
	whole, fraction, hasFraction := strings.Cut(number, string(mark))
	if strings.ContainsFunc(whole, isGroupMark) && grouped.MatchString(whole) {
		whole = strings.Join(strings.FieldsFunc(whole, isGroupMark), "")
	}
	if hasFraction {
		fraction = "." + fraction
	}
	value, err = message.ParseDecimal(whole + fraction)
	if err != nil || strings.Contains(whole, ".") {
		return value, fmt.Errorf("%.40q is not a number such as 12%c5", text, mark)
	}
	return value, nil
}

func isGroupMark(char rune) bool {
	return strings.ContainsRune(".,'’", char) || unicode.IsSpace(char)
}

// channel reads a weight, which may have its own unit or be missing.
func (n *numbers) channel(name, cell, unit string) (message.Channel, error) {
	switch strings.ToLower(cell) {
	case "", "-", "nan", "null", "none", "na", "n/a", "#n/a":
		return channel(name, nil, unit), nil
	}
	number, ownUnit := cutUnit(cell)
	if ownUnit != "" && (number == "" || (ownUnit != "N" && message.CheckMassUnit(ownUnit) != nil)) {
		return channel(name, nil, unit), fmt.Errorf("%.40q is not a weight such as 12.5 or 12.5 kg", cell)
	}
	value, err := n.parse(number)
	return message.Channel{Name: name, Unit: cmp.Or(ownUnit, unit), Value: value}, err
}

func conditionIn(cell string) message.Condition {
	switch strings.ToLower(cell) {
	case "ol", "overload":
		return message.Overload
	case "ul", "underload":
		return message.Underload
	case "fault":
		return message.Fault
	}
	return ""
}

func stabilityIn(cell string) (message.Stability, error) {
	switch strings.ToLower(cell) {
	case "":
		return message.StabilityUnknown, nil
	case "1", "1.0", "true", "t", "yes", "y", "stable", "st", "s", "wahr", "ja":
		return message.Stable, nil
	case "0", "0.0", "false", "f", "no", "n", "moving", "unstable", "us", "d", "falsch", "nein":
		return message.Moving, nil
	}
	return 0, fmt.Errorf("%.40q is not a stable flag such as true or false", cell)
}

const day = 24 * time.Hour

// clock reads the times of a table.
type clock struct {
	rate float64
	// unit is what a plain number counts. It is 0 for a count since 1970, whose size tells.
	unit     time.Duration
	numbers  numbers
	hasClock bool

	count int64
	last  message.Time
	// date is the text beside the last time of day, and days how often it has changed.
	date string
	days time.Duration
}

// findUnit settles what plain numbers count, from two that are some rows apart.
func (c *clock) findUnit(first, later string, rows int) error {
	const firstSerialDate, lastSerialDate, firstEpoch = 36526, 73051, 1e9
	from, errFrom := c.numbers.parse(first)
	to, errTo := c.numbers.parse(later)
	step := to.Sub(from).Float() / float64(max(rows, 1))
	switch {
	case c.rate > 0:
	case from.Float() >= firstEpoch && (c.unit == 0 || from.Float()*c.unit.Seconds() >= firstEpoch):
		c.unit = 0
	case c.unit != 0:
	case from.Float() > firstSerialDate && from.Float() < lastSerialDate && step < 1e-4:
		c.unit = day // a spreadsheet's date
	case errFrom == nil && errTo == nil && step > 2:
		return fmt.Errorf("its times are about %.4g apart, which may be seconds or milliseconds: say which, with --time-unit s or ms", step)
	default:
		c.unit = time.Second
	}
	return nil
}

func (c *clock) read(date, text string, isOneCell bool) (at message.Time, err error) {
	if isOneCell {
		date = ""
	}
	switch {
	case c.rate > 0:
		at = undated.Add(time.Duration(float64(c.count) / c.rate * 1e9))
	case strings.Contains(text, ":"):
		c.hasClock = true
		at, err = c.readClock(date, text)
	default:
		at, err = c.readNumber(text)
	}
	if err == nil && c.count > 0 && at < c.last.Add(-time.Second) {
		return at, fmt.Errorf("the time %.40q is before that of the row above: sort the rows, oldest first, or split the file here", text)
	}
	c.count++
	c.last = max(c.last, at)
	return c.last, err
}

func (c *clock) readNumber(text string) (message.Time, error) {
	count, err := c.numbers.parse(text)
	if err != nil {
		return 0, fmt.Errorf("the time: %w", err)
	}
	if c.unit == 0 {
		c.hasClock = true
		return believable(timestamp.FromEpoch(count, 0))
	}
	if math.Abs(count.Float()*c.unit.Hours()) > 200*365*24 {
		return 0, fmt.Errorf("the time %.40q is out of range", text)
	}
	precision := time.Microsecond
	if c.unit == day {
		precision = time.Millisecond
	}
	return undated.Add(time.Duration(count.Float() * float64(c.unit)).Round(precision)), nil
}

func believable(stamp timestamp.Stamp) (message.Time, error) {
	if stamp.Time <= 0 {
		return 0, errors.New("the time is out of range")
	}
	return stamp.Time, nil
}

// readClock reads RFC 3339, or a time of day beside a date in any spelling. Only the time between
// rows matters, so it is enough to see that the date has changed.
func (c *clock) readClock(date, text string) (message.Time, error) {
	if len(text) > len(time.DateTime) && text[4] == '-' && strings.ContainsAny(text[len(time.DateTime):], "Z+-") {
		zoned, err := time.Parse(time.RFC3339Nano, strings.Replace(text, " ", "T", 1))
		if err == nil {
			return message.TimeOf(zoned), nil
		}
	}
	upToHour, _, _ := strings.Cut(text, ":")
	start := len(strings.TrimRight(upToHour, "0123456789"))
	sinceMidnight, period, err := parseTimeOfDay(text[start:])
	if err != nil {
		return 0, err
	}
	at := undated.Add(c.days + sinceMidnight)
	date += text[:start]
	if c.count > 0 && (date != c.date || (date == "" && c.last.Sub(at) > period/2)) {
		c.days += period
		at = at.Add(period)
	}
	c.date = date
	return at, nil
}

// parseTimeOfDay reads h:mm:ss, with any fraction and AM or PM, and ignores what follows. It also
// reads mm:ss.0, as a spreadsheet shows a time with a fraction. period is when the time starts again.
func parseTimeOfDay(text string) (since, period time.Duration, err error) {
	rest := strings.TrimLeft(text, "0123456789:.,")
	clock := text[:len(text)-len(rest)]
	colons, hasFraction := strings.Count(clock, ":"), strings.ContainsAny(clock, ".,")
	if colons == 1 && !hasFraction {
		return 0, 0, fmt.Errorf("the time %.40q has no seconds: save it with them, or give the samples a second with --rate", text)
	}
	for part := range strings.SplitSeq(clock, ":") {
		count, err := strconv.ParseFloat(strings.Replace(part, ",", ".", 1), 64)
		if err != nil || count > 1000 || colons > 2 {
			return 0, 0, fmt.Errorf("%.40q is not a time such as 14:30:05.250", text)
		}
		since = 60*since + time.Duration(math.Round(count*1e6))*time.Microsecond
	}
	switch strings.ToLower(strings.TrimSpace(rest)) {
	case "am":
		since %= day / 2
	case "pm":
		since = since%(day/2) + day/2
	}
	if colons == 1 {
		return since, time.Hour, nil
	}
	return since, day, nil
}
