package resend

import (
	"fmt"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

// broker passes one device's numbered messages on, at 25 Hz and with 4,096 in flight.
type broker struct {
	Memory
	delivered int
}

func (b *broker) repeats(n int, requeued bool) bool {
	delivery := nth(n, false)
	delivery.Relayed = true
	delivery.Proof.Requeued, delivery.Proof.Lap = requeued, uint32(1+b.delivered/4096)
	b.delivered++
	b.AppendChunk(nil)
	return b.Repeats(delivery, 1, message.Instant{Mono: time.Duration(b.delivered) * 40 * time.Millisecond})
}

func TestAllThatABrokerCanHaveInFlightIsRemembered(t *testing.T) {
	var b broker
	const count = 20_000
	for n := range count {
		b.repeats(n, false)
	}
	for n := count - 4096; n < count; n++ {
		if !b.repeats(n, true) {
			t.Fatalf("message %d counts twice", n)
		}
	}
	if kept := b.recent.count(); kept > 10_000 {
		t.Errorf("%d are kept", kept)
	}
}

func TestARestartKeepsWhatMayComeAgainBehindOtherMessages(t *testing.T) {
	var before broker
	for n := 1000; n < 2000; n++ {
		before.repeats(n, false)
	}
	after := broker{Memory: Restore(before.AppendWhole(nil))}
	for n := range 2000 {
		if got := after.repeats(n, true); got != (n >= 1000) {
			t.Fatalf("message %d: taken for a resend: %v", n, got)
		}
	}
}

func TestAMessageThatWasOvertakenLeavesTheClockTrusted(t *testing.T) {
	var b broker
	for _, n := range []int{1, 2, 3, 4, 7} {
		b.repeats(n, false)
	}
	for _, each := range []struct {
		n        int
		isResend bool
	}{{3, true}, {5, false}, {6, false}, {4, true}, {5, true}, {7, true}} {
		if got := b.repeats(each.n, true); got != each.isResend {
			t.Errorf("message %d: taken for a resend: %v", each.n, got)
		}
	}
}

func TestADevicesResendThatItsBrokerDeliversAgainBehindTheFirstCopy(t *testing.T) {
	var b broker
	for _, n := range []int{1, 2, 3, 4, 4, 5} {
		b.repeats(n, false)
	}
	for place, n := range []int{4, 4, 5} {
		if !b.repeats(n, true) {
			t.Errorf("message %d counts twice, at place %d", n, place)
		}
	}
}

func TestARepeatOnAWholeSecondIsAResendIfItsClockShowsFractions(t *testing.T) {
	// first and last are in milliseconds.
	type sent struct {
		topic       string
		first, last time.Duration
	}
	deliveryOf := func(s sent) *input.Delivery {
		return &input.Delivery{Topic: s.topic, Payload: fmt.Append(nil, s), Relayed: true, Proof: &input.Proof{
			First: message.EarliestBelievable.Add(s.first * time.Millisecond),
			Last:  message.EarliestBelievable.Add(s.last * time.Millisecond),
		}}
	}
	for name, each := range map[string]struct {
		messages []sent
		isResend bool
	}{
		"25 Hz":                         {[]sent{{"a", 920, 920}, {"a", 960, 960}, {"a", 1000, 1000}}, true},
		"batches that end on a second":  {[]sent{{"a", 40, 1000}, {"a", 1040, 2000}, {"a", 2040, 3000}}, true},
		"whole seconds":                 {[]sent{{"a", 1000, 1000}, {"a", 2000, 2000}, {"a", 3000, 3000}}, false},
		"whole seconds after fractions": {[]sent{{"a", 960, 960}, {"a", 1000, 1000}, {"a", 2000, 2000}}, false},
		"fractions on another topic":    {[]sent{{"a", 920, 920}, {"a", 960, 960}, {"b", 1000, 1000}}, false},
	} {
		var running Memory
		var last sent
		for _, last = range each.messages {
			running.Repeats(deliveryOf(last), 1, message.Instant{})
		}
		for state, memory := range map[string]Memory{"running": running, "restored": Restore(running.AppendWhole(nil))} {
			if got := memory.Repeats(deliveryOf(last), 1, message.Instant{}); got != each.isResend {
				t.Errorf("%s, %s: taken for a resend: %v", name, state, got)
			}
		}
	}
}
