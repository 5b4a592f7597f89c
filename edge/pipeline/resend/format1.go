package resend

import (
	"encoding/binary"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// In state format 1 a message is the low 20 bits of its time in milliseconds, and then the top two or
// five bytes of its sum. That still serves the proof by time for what was in flight during the upgrade.
const (
	format1KeyBits  = 20
	format1SumBits  = 64 - format1KeyBits
	format1ShortSum = 2
	format1LongSum  = 5
)

// RestoreFormat1 reads a device's fingerprints, and from head the fields that go with them.
func RestoreFormat1(head *compact.Codec, stored []byte) Memory {
	var kept uint
	var newestSecond message.Time
	var unused uint64
	compact.Uint(head, &kept)
	compact.Int(head, &newestSecond)
	for range 3 { // They described the device's seq.
		compact.Uint(head, &unused)
	}
	var sums []uint64
	for whole := true; whole && len(stored) > 0; {
		sums, stored, whole = readFormat1Chunk(sums, stored)
	}
	memory := Memory{newest: newestSecond * message.Time(time.Second)}
	sums = sums[uint(len(sums))-min(kept, uint(len(sums))):]
	for i, sum := range sums {
		if i > 0 && sum>>format1SumBits == sums[i-1]>>format1SumBits {
			memory.times.restart(true)
		} else {
			memory.times.rise()
		}
		memory.recent.all = append(memory.recent.all, newFingerprint(sum, 0, format1))
	}
	memory.recent.unsaved, memory.unsaved = len(sums), len(sums) > 0
	return memory
}

// readFormat1Chunk reads a count, the bytes of each sum, the steps from time to time, and the sums.
func readFormat1Chunk(sums []uint64, stored []byte) (more []uint64, rest []byte, whole bool) {
	var count, size uint64
	codec := compact.Reader(stored)
	compact.Uint(&codec, &count)
	compact.Uint(&codec, &size)
	if count > uint64(len(stored)) || size > format1LongSum {
		return sums, nil, false
	}
	chunk := make([]uint64, count)
	var key, step uint64
	for i := range chunk {
		compact.Uint(&codec, &step)
		key += step
		chunk[i] = key << format1SumBits
	}
	rest = codec.Data()
	if codec.Err() != nil || uint64(len(rest)) < count*size {
		return sums, nil, false
	}
	for i := range chunk {
		var sum [8]byte
		copy(sum[:size], rest)
		chunk[i] |= binary.BigEndian.Uint64(sum[:]) >> format1KeyBits
		rest = rest[size:]
	}
	return append(sums, chunk...), rest, true
}

func (f fingerprint) matchesFormat1(next arrival) bool {
	if f.kind() != format1 {
		return false
	}
	whole := uint64(next.First/message.Time(time.Millisecond))<<format1SumBits | next.sum>>format1KeyBits
	cut := func(bytes int) uint64 { return whole &^ (1<<(format1SumBits-8*bytes) - 1) }
	return f.sum() == cut(format1ShortSum) || f.sum() == cut(format1LongSum)
}
