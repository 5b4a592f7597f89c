package resend

import (
	"encoding/binary"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// A memory is stored as a row of chunks, one from each commit that changed it. A chunk has the trends,
// how many fingerprints are kept in all, and the new ones: first each one's step in packet id and its
// kind, which compress well, and then the sums.

const sumBytes = 8

// The flags in a chunk's head.
const (
	flagClosed = 1 << iota
	// flagSameTopic stands in for newestTopic. State format 2 never has it.
	flagSameTopic
	flagFollowsFraction
)

// Unsaved reports whether AppendChunk has anything new to store.
func (m *Memory) Unsaved() bool { return m.unsaved }

// AppendWhole appends one chunk that holds the whole memory.
func (m *Memory) AppendWhole(stored []byte) []byte {
	m.recent.unsaved, m.savedTopic = m.recent.count(), 0
	return m.AppendChunk(stored)
}

// AppendChunk appends what has changed since the last chunk.
func (m *Memory) AppendChunk(stored []byte) []byte {
	added := m.recent.all[m.recent.count()-m.recent.unsaved:]
	kept, count := uint(m.recent.count()), uint(len(added))
	codec := compact.Writer(stored)
	m.codeHead(&codec, &kept, &count)
	stored = codec.Data()
	var previous uint16
	for _, f := range added {
		step := uint64(f.number() - previous)
		stored = binary.AppendUvarint(stored, step*uint64(kindCount)+uint64(f.kind()))
		previous = f.number()
	}
	for _, f := range added {
		stored = binary.LittleEndian.AppendUint64(stored, f.sum())
	}
	m.recent.unsaved, m.unsaved = 0, false
	return stored
}

func (m *Memory) codeHead(codec *compact.Codec, kept, count *uint) {
	m.numbers.code(codec)
	m.times.code(codec)
	m.stay.code(codec)
	var flags uint8
	if m.closed {
		flags |= flagClosed
	}
	if m.newestTopic == m.savedTopic {
		flags |= flagSameTopic
	}
	if m.followsFraction {
		flags |= flagFollowsFraction
	}
	compact.Uint(codec, &flags)
	m.closed = flags&flagClosed != 0
	m.followsFraction = flags&flagFollowsFraction != 0
	compact.Int(codec, &m.newest)
	if flags&flagSameTopic == 0 {
		compact.Uint(codec, &m.newestTopic)
	}
	m.savedTopic = m.newestTopic
	compact.Uint(codec, kept)
	compact.Uint(codec, count)
}

// Restore reads a row of chunks. It stops at the first that is not whole.
func Restore(stored []byte) Memory {
	var memory Memory
	for len(stored) > 0 {
		next := memory
		rest, whole := next.readChunk(stored)
		if !whole {
			break
		}
		memory, stored = next, rest
	}
	memory.recent.all = slices.Clone(memory.recent.all)
	memory.numbers.run = uint16(min(int(memory.numbers.run), memory.recent.count()))
	return memory
}

func (m *Memory) readChunk(stored []byte) (rest []byte, whole bool) {
	var kept, count uint
	codec := compact.Reader(stored)
	m.codeHead(&codec, &kept, &count)
	if count > uint(len(stored)/sumBytes) {
		return nil, false
	}
	steps := make([]uint64, count)
	for i := range steps {
		compact.Uint(&codec, &steps[i])
	}
	rest = codec.Data()
	if codec.Err() != nil || len(rest) < len(steps)*sumBytes {
		return nil, false
	}
	var number uint16
	all := m.recent.all
	for _, step := range steps {
		number += uint16(step / uint64(kindCount))
		all = append(all, newFingerprint(binary.LittleEndian.Uint64(rest), number, kind(step%uint64(kindCount))))
		rest = rest[sumBytes:]
	}
	m.recent.all = all[uint(len(all))-min(kept, uint(len(all))):]
	return rest, true
}

// IsEmpty reports whether there is nothing to store.
func (m *Memory) IsEmpty() bool { return m.recent.count() == 0 }
