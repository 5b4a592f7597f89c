package archive

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Start is where reading begins: at Time if that is set, else at Offset. The zero value is the
// oldest message that is kept.
type Start struct {
	Offset int64
	Time   message.Time
}

// UnmarshalText reads "first", an offset, or what ParseTime does.
func (s *Start) UnmarshalText(text []byte) error {
	*s = Start{}
	word := strings.TrimSpace(string(text))
	if strings.EqualFold(word, "first") {
		return nil
	}
	if offset, err := strconv.ParseUint(word, 10, 63); err == nil {
		s.Offset = int64(offset)
		return nil
	}
	var err error
	if s.Time, err = ParseTime(word); err != nil {
		return fmt.Errorf("must be first, an offset or a time: %w", err)
	}
	return nil
}

func (s Start) String() string {
	if s.Time != 0 {
		return s.Time.String()
	}
	return strconv.FormatInt(s.Offset, 10)
}

// ParseTime reads ISO 8601 as people write it: with T or a space, and with or without seconds,
// time of day or zone. Without a zone it is UTC, like every time in a message.
func ParseTime(text string) (message.Time, error) { return ParseTimeIn(text, time.UTC) }

// ParseTimeIn is ParseTime with another zone for a time that names none.
func ParseTimeIn(text string, local *time.Location) (message.Time, error) {
	spelled := strings.ReplaceAll(strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1), " ", "")
	for _, clock := range []string{"T15:04:05", "T15:04", ""} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", "UTC", ""} {
			in := local
			if zone != "" {
				in = time.UTC
			}
			if parsed, err := time.ParseInLocation(time.DateOnly+clock+zone, spelled, in); err == nil && parsed.Year() > 1970 && parsed.Year() < 2262 {
				return message.TimeOf(parsed), nil
			}
		}
	}
	return 0, fmt.Errorf("%.40q is not a time such as 2027-01-02, 2027-01-02T04:38:00Z or 2027-01-02T06:00+01:00", text)
}
