package modbus

import (
	"cmp"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/scales/modbus"
)

// point is a channel as a reader holds it.
type point struct {
	name string
	Channel
	// slot is its place among the sample's channels, or -1 if it is no channel there.
	slot int
}

func (p *point) first() modbus.Register { return p.Place.Register }
func (p *point) end() modbus.Register   { return p.first() + modbus.Register(p.size()) }

// block is the points that one request reads, in the order of their registers.
type block struct {
	points     []point
	first, end modbus.Register

	// silences counts the times in a row that the unit answered other requests, but not this one.
	silences int
	// failure says why the block is left out until retry. It is empty for a good one.
	failure string
	retry   time.Time
}

func newBlock(points []point) *block {
	b := &block{points: points, first: points[0].first()}
	for i := range points {
		b.end = max(b.end, points[i].end())
	}
	return b
}

func (b *block) count() int { return int(b.end - b.first) }

// halves splits the block where the registers change nearest to its middle. It gives nil if they never do.
func (b *block) halves() []*block {
	best, middle := 0, len(b.points)/2
	for i := 1; i < len(b.points); i++ {
		changes := b.points[i].first() != b.points[i-1].first() || b.points[i].end() != b.points[i-1].end()
		if changes && (best == 0 || max(i-middle, middle-i) < max(best-middle, middle-best)) {
			best = i
		}
	}
	if best == 0 {
		return nil
	}
	return []*block{newBlock(b.points[:best]), newBlock(b.points[best:])}
}

// points lists the channels in the order of their registers.
func (c *Config) points() []point {
	var points []point
	for name, channel := range c.Channels {
		channel.Place.ByteOrder = cmp.Or(channel.Place.ByteOrder, c.ByteOrder)
		points = append(points, point{name: name, Channel: channel, slot: -1})
	}
	slices.SortFunc(points, func(a, b point) int {
		return cmp.Or(cmp.Compare(a.first(), b.first()), cmp.Compare(a.end(), b.end()), cmp.Compare(a.name, b.name))
	})
	return points
}

// plan joins neighbouring points into as few requests as the device allows. No value is cut in two.
func (c *Config) plan(points []point) (blocks []*block) {
	for len(points) > 0 {
		first, end := points[0].first(), points[0].end()
		most := modbus.Register(c.maxRegisters())
		if first.Table().HoldsBits() {
			most = min(16*most, modbus.MaxBits)
		}
		taken := 1
		for taken < len(points) && points[taken].first() <= end+modbus.Register(c.MaxGap) && points[taken].end()-first <= most {
			end = max(end, points[taken].end())
			taken++
		}
		blocks = append(blocks, newBlock(points[:taken]))
		points = points[taken:]
	}
	return blocks
}

// ExchangeSize implements scales.Device.
func (c *Config) ExchangeSize() (size int) {
	for _, b := range c.plan(c.points()) {
		if b.first.Table().HoldsBits() {
			size += modbus.ExchangeSize((b.count() + 7) / 8)
		} else {
			size += modbus.ExchangeSize(2 * b.count())
		}
	}
	return size
}
