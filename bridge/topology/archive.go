package topology

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

const (
	defaultArchiveAge  = 30 * 24 * time.Hour
	defaultArchiveSize = 20_000_000_000
	// A stream gives up whole segments only, so they must be small beside its limit.
	archiveSegmentSize = 50_000_000
)

// Archive is how much the stream keeps. Whichever limit is reached first applies.
type Archive struct {
	MaxAge  time.Duration `yaml:"max_age"`
	MaxSize settings.Size `yaml:"max_size"`
}

// Validate refuses limits that a stream cannot keep.
func (a Archive) Validate() error {
	switch {
	case a.MaxAge != 0 && a.MaxAge < time.Minute:
		return errors.New("max_age: must be at least 1m")
	case a.MaxSize != 0 && a.MaxSize < 2*archiveSegmentSize:
		return errors.New("max_size: must be at least 100MB")
	}
	return nil
}

// Policy gives the retention as a policy, which is the only way to change that of a stream that exists.
func (a Archive) Policy() Policy {
	return Policy{
		Name: "weighbridge-archive", Pattern: exactly(QueueArchive), ApplyTo: "queues", Priority: 10,
		Definition: Retention{MaxAge: a.maxAge(), MaxBytes: a.maxBytes()},
	}
}

// Policy is the archive's policy, in the form of RabbitMQ's definitions and management API.
type Policy struct {
	Vhost      string    `json:"vhost,omitempty"`
	Name       string    `json:"name"`
	Pattern    string    `json:"pattern"`
	ApplyTo    string    `json:"apply-to"`
	Priority   int       `json:"priority"`
	Definition Retention `json:"definition"`
}

// Retention is the definition of a Policy.
type Retention struct {
	MaxAge   string `json:"max-age"`
	MaxBytes int64  `json:"max-length-bytes"`
}

// ShorterThan names the keys by which it keeps less than wanted. One that is not set keeps all.
func (r Retention) ShorterThan(wanted Retention) (keys []string) {
	if r.MaxAge != "" && parseAge(r.MaxAge) < parseAge(wanted.MaxAge) {
		keys = append(keys, "max-age")
	}
	if r.MaxBytes != 0 && r.MaxBytes < wanted.MaxBytes {
		keys = append(keys, "max-length-bytes")
	}
	return keys
}

// parseAge reads RabbitMQ's form, such as 30D, as seconds.
func parseAge(age string) int64 {
	const day = 24 * 60 * 60
	units := map[rune]int64{'s': 1, 'm': 60, 'h': 60 * 60, 'D': day, 'M': 30 * day, 'Y': 365 * day}
	var count int64
	var unit rune
	_, _ = fmt.Sscanf(age, "%d%c", &count, &unit) // RabbitMQ refuses any other form.
	return count * units[unit]
}

func (a Archive) maxAge() string {
	const day = 24 * time.Hour
	age := cmp.Or(a.MaxAge, defaultArchiveAge)
	if age%day == 0 {
		return fmt.Sprintf("%dD", age/day)
	}
	return fmt.Sprintf("%ds", age/time.Second)
}

func (a Archive) maxBytes() int64 { return int64(cmp.Or(a.MaxSize, defaultArchiveSize)) }

func (a Archive) queue() Queue {
	return Queue{Name: QueueArchive, Arguments: amqp.Table{
		"x-queue-type":                    "stream",
		"x-max-age":                       a.maxAge(),
		"x-max-length-bytes":              a.maxBytes(),
		"x-stream-max-segment-size-bytes": int64(archiveSegmentSize),
	}}
}
