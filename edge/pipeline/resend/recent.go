package resend

import (
	"encoding/binary"
	"time"
)

// A memory keeps all that may be unacknowledged, and the acknowledgements that a fast sender had no
// time to read: the last minKept messages, or those of the last keptSeconds if they are more.
const (
	minKept     = 320
	maxKept     = 16384
	keptSeconds = 3
)

// kind says what a fingerprint can prove.
type kind uint8

const (
	plain kind = iota
	// uniqueTime is for a message whose time was later than all before it.
	uniqueTime
	// format1 is for one from state format 1, whose sum is of another make.
	format1
	kindCount
)

// fingerprint stands for one stored message: a 64-bit sum of its topic and bytes, its packet id and its
// kind. It is an array, since a struct would be padded and these are much of a fast device's memory.
type fingerprint [11]byte

func newFingerprint(sum uint64, number uint16, of kind) (f fingerprint) {
	binary.LittleEndian.PutUint64(f[:], sum)
	binary.LittleEndian.PutUint16(f[8:], number)
	f[10] = byte(of)
	return f
}

func (f fingerprint) sum() uint64    { return binary.LittleEndian.Uint64(f[:]) }
func (f fingerprint) number() uint16 { return binary.LittleEndian.Uint16(f[8:]) }
func (f fingerprint) kind() kind     { return kind(f[10]) }

// recent holds the fingerprints of the latest messages.
type recent struct {
	// all is oldest first. Its last unsaved ones are in no commit yet.
	all     []fingerprint
	unsaved int
	// perSecond counts the messages of each of the last seconds in which there were any.
	perSecond [keptSeconds]int32
	second    time.Duration
}

func (r *recent) count() int { return len(r.all) }

// at gives the newest for the age 0.
func (r *recent) at(age int) fingerprint { return r.all[len(r.all)-1-age] }

// find gives the least age in [from, to) that matches, or -1.
func (r *recent) find(from, to int, matches func(fingerprint) bool) int {
	for age := from; age < min(to, len(r.all)); age++ {
		if matches(r.at(age)) {
			return age
		}
	}
	return -1
}

func (r *recent) add(f fingerprint, now time.Duration) {
	if now-r.second >= time.Second {
		copy(r.perSecond[1:], r.perSecond[:])
		r.perSecond[0], r.second = 0, now
	}
	if len(r.all) == cap(r.all) {
		r.makeRoom()
	}
	r.all = append(r.all, f)
	r.perSecond[0]++
	r.unsaved++
}

// makeRoom forgets the oldest, and leaves room for an eighth more than it keeps.
func (r *recent) makeRoom() {
	lately := 0
	for _, count := range r.perSecond {
		lately += int(count)
	}
	keep := min(max(minKept, lately, r.unsaved), maxKept, len(r.all))
	kept := r.all[len(r.all)-keep:]
	wanted := keep + keep/8 + 8
	if cap(r.all) < wanted || cap(r.all) > 2*wanted {
		r.all = make([]fingerprint, 0, wanted)
	}
	r.all = append(r.all[:0], kept...)
	r.unsaved = min(r.unsaved, keep)
}
