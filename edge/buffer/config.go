package buffer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

// The defaults and limits of Config.
const (
	DefaultMaxSize          = 1 << 30
	DefaultForwardedPercent = 70
	DefaultInvalidPercent   = 10
	DefaultSetAsidePercent  = 5

	minMaxSize = 1 << 20
)

// Config is the `buffer` section. The zero value of a field means its default.
type Config struct {
	// MaxSize limits the buffer's folder. A commit that is under way when it is reached still goes in.
	MaxSize settings.Size `yaml:"max_size"`
	// The most that each kind of message may take of the room for messages.
	ForwardedPercent int `yaml:"forwarded_percent"`
	InvalidPercent   int `yaml:"invalid_percent"`
	SetAsidePercent  int `yaml:"set_aside_percent"`
}

// Validate names the first key whose value cannot work.
func (c *Config) Validate() error {
	if c.MaxSize != 0 && c.MaxSize < minMaxSize {
		return errors.New("max_size: must be at least 1MiB")
	}
	for _, share := range []struct {
		key     string
		percent int
	}{
		{"forwarded_percent", c.ForwardedPercent},
		{"invalid_percent", c.InvalidPercent},
		{"set_aside_percent", c.SetAsidePercent},
	} {
		if share.percent < 0 || share.percent > 100 {
			return fmt.Errorf("%s: must be from 1 to 100", share.key)
		}
	}
	return nil
}

// Capacity is the number of compressed bytes of messages that fit, on a disk that is large enough.
func (c *Config) Capacity() int64 { return c.sizes(0).messages }

// sizes are all in bytes. They scale down with max_size, and with a disk smaller than that.
type sizes struct {
	limit int64
	// messages is what is left of limit after the working space and the reserve.
	messages int64
	// reserve takes what cannot wait once messages is used up.
	reserve int64
	damaged int64

	// lap is the usual size of each of the ring's two files.
	lap int64
	// segment is where a segment is cut, and one smaller than tail is rewritten as part of the next.
	segment, tail int64
	// reserveFile is disk space claimed in advance, and given up to go on writing on a full disk.
	reserveFile int64
	// diskMargin is the free space that moving a lap to the backlog takes. With less, the disk counts as full.
	diskMargin int64

	// The shares are in percent.
	forwarded, invalid, setAside int64
}

func (c *Config) sizes(diskSize int64) sizes {
	limit := cmp.Or(int64(c.MaxSize), DefaultMaxSize)
	usable := min(limit, cmp.Or(diskSize, limit))
	lap := min(max(usable/16, 128<<10), 4<<20) &^ (64<<10 - 1)
	s := sizes{
		limit:       limit,
		reserve:     max(limit/32, 128<<10),
		damaged:     limit / 16,
		lap:         lap,
		segment:     min(lap, 1<<20),
		tail:        min(lap/4, 256<<10) + 24<<10,
		reserveFile: min(lap/4, 1<<20) + 128<<10,
		forwarded:   int64(cmp.Or(c.ForwardedPercent, DefaultForwardedPercent)),
		invalid:     int64(cmp.Or(c.InvalidPercent, DefaultInvalidPercent)),
		setAside:    int64(cmp.Or(c.SetAsidePercent, DefaultSetAsidePercent)),
	}
	s.diskMargin = lap + s.segment + 256<<10
	// The ring takes two laps, and a third may be on its way into the backlog.
	s.messages = limit - s.reserve - s.reserveFile - 3*lap
	return s
}
