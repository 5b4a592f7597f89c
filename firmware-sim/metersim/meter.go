// Package metersim plays an energy meter over the sources that acknowledge nothing: MQTT at QoS 0,
// Sparkplug B, Modbus and OPC UA. Its readings are made so that an aggregate's count, sum, minimum
// and maximum show exactly which of them it holds.
package metersim

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

// Interval is the time from one reading to the next. Poll at the same pace.
const Interval = 200 * time.Millisecond

// firstSteps stands for a meter that has been in use for a while.
const firstSteps = 100_000

// Meter counts by the clock, whether or not it is read. It is safe for concurrent use.
type Meter struct {
	began time.Time

	mu       sync.Mutex
	steps    int64
	readings []truth.Reading
	finished bool
}

// New makes a meter, which one of Publish, PublishSparkplug, ServeModbus and ServeOPCUA then plays.
func New() *Meter { return &Meter{began: time.Now()} }

// Finish makes the meter give out no more readings. Its connections stay.
func (m *Meter) Finish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.finished = true
}

// Readings lists all that the meter has given out.
func (m *Meter) Readings() []truth.Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clip(m.readings)
}

// take gives out a new reading with its number, counted from 1. The number is 0 after Finish.
func (m *Meter) take() (reading truth.Reading, number int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.finished {
		return reading, 0
	}
	now := time.Now()
	m.steps = max(m.steps+1, firstSteps+int64(now.Sub(m.began)/Interval))
	reading = truth.Reading{Time: message.TimeOf(now), Value: truth.MeterValue(m.steps, len(m.readings))}
	m.readings = append(m.readings, reading)
	return reading, len(m.readings)
}

// stream gives a reading to send in each Interval, until that fails or ctx ends.
func (m *Meter) stream(ctx context.Context, send func(reading truth.Reading, number int) error) error {
	for sleep(ctx, Interval) {
		reading, number := m.take()
		if number == 0 {
			continue
		}
		if err := send(reading, number); err != nil {
			return err
		}
	}
	return nil
}

// sleep reports whether ctx has lasted that long.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
