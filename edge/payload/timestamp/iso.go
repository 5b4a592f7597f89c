package timestamp

import (
	"bytes"
	"strings"
	"time"
)

// parseISO reads ISO 8601 dates with a time of day, and their common relatives: a space for the T,
// slashes in the date, and UTC for the Z. The standard library would need a layout for each, and
// allocates for each one that fails.
func parseISO(text []byte) (w written, ok bool) {
	in := cursor{rest: text}
	year := in.number(4)
	in.skip("-/")
	month := in.number(2)
	in.skip("-/")
	day := in.number(2)
	if !in.skip("Tt _") {
		return w, false
	}
	hour := in.number(2)
	in.skip(":")
	minute := in.number(2)
	second := 0
	nanos := 0
	if in.skip(":") || in.atDigit() {
		second = in.number(2)
		if in.skip(".,") {
			nanos = in.fraction()
		}
	}
	offset, zoned := in.zone()
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	sinceMidnight := time.Duration((hour*60+minute)*60+second)*time.Second + time.Duration(nanos)
	const leapSecond = 60
	isTimeOfDay := (hour < 24 || sinceMidnight == 24*time.Hour) && minute < 60 && second <= leapSecond
	if in.failed || len(in.rest) > 0 || int(date.Month()) != month || !isTimeOfDay {
		return w, false
	}
	w.clock, w.zoned = date.Add(sinceMidnight-offset), zoned
	return w, true
}

type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) atDigit() bool { return len(c.rest) > 0 && c.rest[0]-'0' <= 9 }

// skip passes one byte if it is among these.
func (c *cursor) skip(these string) bool {
	if len(c.rest) == 0 || strings.IndexByte(these, c.rest[0]) < 0 {
		return false
	}
	c.rest = c.rest[1:]
	return true
}

func (c *cursor) number(digits int) (value int) {
	for range digits {
		if !c.atDigit() {
			c.failed = true
			return 0
		}
		value = value*10 + int(c.rest[0]-'0')
		c.rest = c.rest[1:]
	}
	return value
}

func (c *cursor) fraction() (nanos int) {
	nanos = c.number(1) * 1e8
	for weight := int(1e7); c.atDigit(); weight /= 10 {
		nanos += c.number(1) * weight
	}
	return nanos
}

func (c *cursor) zone() (offset time.Duration, zoned bool) {
	c.skip(" ")
	zoned = c.skip("Zz") || c.skipWord("UTC") || c.skipWord("GMT")
	west := c.skip("-")
	if !west && !c.skip("+") {
		return 0, zoned
	}
	hours, minutes := c.number(2), 0
	if c.skip(":") || c.atDigit() {
		minutes = c.number(2)
	}
	c.failed = c.failed || hours > 23 || minutes > 59
	offset = time.Duration(hours*60+minutes) * time.Minute
	if west {
		offset = -offset
	}
	return offset, true
}

func (c *cursor) skipWord(word string) bool {
	if len(c.rest) < len(word) || !bytes.EqualFold(c.rest[:len(word)], []byte(word)) {
		return false
	}
	c.rest = c.rest[len(word):]
	return true
}
