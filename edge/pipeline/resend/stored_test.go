package resend

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

func nth(n int, repeat bool) *input.Delivery {
	at := message.EarliestBelievable.Add(time.Duration(n) * time.Millisecond)
	return &input.Delivery{Topic: "a", Payload: fmt.Append(nil, n), Proof: &input.Proof{Number: uint16(n), Repeat: repeat, First: at, Last: at}}
}

// stream gives a memory of that many messages at 100 Hz, and its chunks.
func stream(count int) (memory Memory, stored []byte) {
	for n := range count {
		memory.Repeats(nth(n, false), 1, message.Instant{Mono: time.Duration(n) * 10 * time.Millisecond})
		if n%18 == 0 || n == count-1 {
			stored = memory.AppendChunk(stored)
		}
	}
	return memory, stored
}

func TestAMemoryStaysSmallAndComesBackWhole(t *testing.T) {
	memory, chunks := stream(70_000)
	if count := memory.recent.count(); count < minKept || cap(memory.recent.all) > minKept*5/4 {
		t.Errorf("%d fingerprints in room for %d", count, cap(memory.recent.all))
	}
	for _, stored := range [][]byte{chunks, memory.AppendWhole(nil)} {
		restored := Restore(stored)
		if restored.newestTopic != memory.newestTopic || restored.newest != memory.newest {
			t.Errorf("restored the newest time %v on the topic %x", restored.newest, restored.newestTopic)
		}
		if !reflect.DeepEqual(restored.recent.all, memory.recent.all) || !restored.Repeats(nth(69_800, true), 1, message.Instant{}) {
			t.Errorf("restored %d of %d fingerprints", restored.recent.count(), memory.recent.count())
		}
	}
}

func TestABurstIsRememberedWhole(t *testing.T) {
	var memory Memory
	for n := range 5000 {
		memory.Repeats(nth(n, false), 1, message.Instant{})
		memory.AppendChunk(nil)
	}
	if !memory.Repeats(nth(0, true), 2, message.Instant{}) {
		t.Error("its first message is forgotten")
	}
}

func burst(at time.Duration) *Memory {
	memory := new(Memory)
	for n := range maxKept {
		memory.Repeats(nth(n, false), 1, message.Instant{Mono: at})
	}
	memory.AppendChunk(nil)
	return memory
}

func TestABurstIsForgottenOnceItsSenderGoesOnSlowly(t *testing.T) {
	memory := burst(0)
	for second := 1; second <= keptSeconds; second++ {
		memory.Repeats(nth(maxKept+second, false), 1, message.Instant{Mono: time.Duration(second) * time.Second})
	}
	if size := cap(memory.recent.all); size > 2*minKept {
		t.Errorf("it has room for %d fingerprints", size)
	}
}

func TestBurstsOfSilentSendersAreBoundedAndTheOldestGoFirst(t *testing.T) {
	var memories []*Memory
	for minute := range time.Duration(12) {
		memories = append(memories, burst(minute*time.Minute))
	}
	ForgetBursts(memories, 11*time.Minute)
	for i, memory := range memories {
		want := maxKept
		if i < 3 {
			want = minKept
		}
		if got := memory.recent.count(); got != want || !memory.Repeats(nth(maxKept-minKept, true), 2, message.Instant{}) {
			t.Errorf("sender %d keeps %d fingerprints, want the newest %d", i, got, want)
		}
	}
}

func FuzzRestore(f *testing.F) {
	_, stored := stream(40)
	f.Add(stored)
	f.Fuzz(func(t *testing.T, stored []byte) {
		head := compact.Reader(stored)
		for _, memory := range []Memory{Restore(stored), RestoreFormat1(&head, stored)} {
			memory.Repeats(nth(3, true), 1, message.Instant{})
			again := Restore(memory.AppendWhole(nil))
			if again.recent.count() != memory.recent.count() {
				t.Errorf("%d fingerprints became %d", memory.recent.count(), again.recent.count())
			}
		}
	})
}
