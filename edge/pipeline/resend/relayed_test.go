package resend

import (
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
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
