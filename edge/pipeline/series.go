package pipeline

import (
	"strconv"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// A device has one series for each exchange.
const (
	seriesEvents = iota
	seriesAggregates
	seriesLive
	seriesInvalid
	seriesCount
)

var seriesNames = [seriesCount]string{"events", "aggregates", "live", "invalid"}

func seriesOf(kind message.Type) int {
	switch kind.Exchange() {
	case message.ExchangeAggregates:
		return seriesAggregates
	case message.ExchangeLive:
		return seriesLive
	case message.ExchangeInvalid:
		return seriesInvalid
	}
	return seriesEvents
}

// series numbers one device's messages, so that a consumer can prove that it has them all.
type series struct {
	// birth tells this device's series from those of any other in the lineage.
	birth uint64
	// last is the last number given in each series.
	last [seriesCount]uint64
}

func (s *series) code(codec *compact.Codec) {
	compact.Uint(codec, &s.birth)
	for which := range s.last {
		compact.Uint(codec, &s.last[which])
	}
}

// lineage names an unbroken history of state. Series ids derive from it, so they all change with it.
type lineage struct {
	version uint8
	name    string
	// gateway is whom the state belongs to.
	gateway message.Gateway
	// births counts the devices that have been given series.
	births uint64
	// folder tells the folder that the state was written in from a copy of it. It may be empty.
	folder string
	saved  bool
}

func (l *lineage) code(codec *compact.Codec) {
	compact.Uint(codec, &l.version)
	compact.Text(codec, &l.name)
	path := "/" + l.gateway.Site + "/" + l.gateway.Name
	compact.Text(codec, &path)
	l.gateway.Site, l.gateway.Name, _ = strings.Cut(strings.TrimPrefix(path, "/"), "/")
	compact.Uint(codec, &l.births)
	if l.version > 1 {
		compact.Text(codec, &l.folder)
	}
}

func (l *lineage) newSeries() series {
	l.births++
	l.saved = false
	return series{birth: l.births}
}

func (l *lineage) seriesID(of *series, which int) string {
	return l.name + "-" + strconv.FormatUint(of.birth, 10) + "-" + seriesNames[which]
}
