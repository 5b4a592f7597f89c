package sqldb

import (
	"bytes"
	"database/sql/driver"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// sqliteTime has a fixed width, so that text sorts as time does.
const sqliteTime = "2006-01-02T15:04:05.000000Z"

// Time is the value for a {time} column. Both databases keep whole microseconds.
func (db DB) Time(t message.Time) driver.Value {
	micros := t.Std().Truncate(time.Microsecond)
	if db.Dialect == SQLite {
		return micros.Format(sqliteTime)
	}
	return micros
}

// Decimal is the value for a {decimal} column, with the digits that it has. Nil is NULL.
func Decimal(value *message.Decimal) driver.Value {
	if value == nil {
		return nil
	}
	return value.String()
}

// Text replaces what PostgreSQL cannot store: NUL, and bytes that are not UTF-8.
func Text(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
}

// escapes matches JSON's escapes, a pair of surrogates as one.
var escapes = regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.`)

// JSON replaces the escapes on which every JSON operator of PostgreSQL fails: NUL, and half a surrogate pair.
func JSON(text []byte) string {
	if !bytes.Contains(text, []byte(`\u`)) {
		return string(text)
	}
	return escapes.ReplaceAllStringFunc(string(text), func(escape string) string {
		code, err := strconv.ParseUint(strings.TrimPrefix(escape, `\u`), 16, 16)
		if err == nil && (code == 0 || utf16.IsSurrogate(rune(code))) {
			return `\ufffd`
		}
		return escape
	})
}

// OptionalText is Text, or NULL for none.
func OptionalText(text string) driver.Value {
	if text == "" {
		return nil
	}
	return Text(text)
}

// ScannedTime reads a {time} column. NULL is 0.
type ScannedTime struct{ message.Time }

// Scan implements sql.Scanner.
func (s *ScannedTime) Scan(source any) error {
	switch value := source.(type) {
	case nil:
		s.Time = 0
	case time.Time:
		s.Time = message.TimeOf(value)
	case string:
		return s.UnmarshalText([]byte(value))
	default:
		return fmt.Errorf("a %T is not a time", source)
	}
	return nil
}
