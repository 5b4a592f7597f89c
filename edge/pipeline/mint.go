package pipeline

import (
	"crypto/rand"
	"strconv"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// keptBodyBytes is the most memory that one large body leaves behind.
const keptBodyBytes = 256 << 10

// mint gives out ids and writes bodies.
type mint struct {
	gateway message.Gateway
	source  string
	// run is new with each process, so no id repeats, whatever became of the data folder.
	run   string
	count uint64

	body []byte
}

func newMint(gateway message.Gateway) mint {
	return mint{gateway: gateway, source: gateway.Source(), run: randomName()}
}

func (m *mint) nextID() string {
	m.count++
	return m.run + "-" + strconv.FormatUint(m.count, 10)
}

func (m *mint) envelope(subject string, fact message.Fact) message.Envelope {
	if fact.TimeQuality == "" && !fact.Time.Believable() {
		fact.TimeQuality = message.TimeUnset
	}
	return message.Envelope{
		SpecVersion: message.SpecVersion,
		ID:          m.nextID(),
		Source:      m.source,
		Subject:     subject,
		Type:        fact.Data.Type(),
		Time:        fact.Time,
		DataSchema:  message.DataSchema,
		TimeQuality: fact.TimeQuality,
	}
}

// parcel encodes an event. Its body is valid until the next call.
func (m *mint) parcel(event *message.Envelope, data message.Data) (message.Parcel, error) {
	if cap(m.body) > keptBodyBytes {
		m.body = nil
	}
	var err error
	m.body, err = message.AppendEvent(m.body[:0], event, data)
	if err != nil {
		return message.Parcel{}, err
	}
	levels := []string{event.Subject, string(event.Type)}
	if event.Type.Exchange() != message.ExchangeEvents {
		levels = levels[:1]
	}
	return message.Parcel{
		Exchange:    event.Type.Exchange(),
		Key:         m.gateway.Key(levels...),
		ID:          event.ID,
		Type:        event.Type,
		ContentType: message.ContentType,
		Partition:   message.PartitionOf(event.Subject),
		Body:        m.body,
	}, nil
}

// randomName gives 80 random bits as 16 letters and digits.
func randomName() string { return strings.ToLower(rand.Text()[:16]) }
