package resend

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"
)

// A memory keeps all that may be unacknowledged, and the acknowledgements that a fast sender had no
// time to read: the last minKept messages, or those of the last keptSeconds if they are more.
const (
	minKept     = 320
	maxKept     = 16384
	keptSeconds = 3

	silentAfter      = 10 * time.Second
	maxSilentSurplus = 8 * maxKept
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
	laps      laps
}

// laps counts the messages that another broker could still send again. That can be many seconds' worth.
type laps struct {
	present           uint32
	inPresent, before int32
}

// count notes a message of that lap, while so many fingerprints are kept.
func (l *laps) count(lap uint32, kept int) {
	switch {
	case lap == 0:
		*l = laps{}
		return
	case lap == l.present:
	case l.present == 0:
		// After a restart, any that were restored may come again.
		*l = laps{present: lap, before: int32(kept)}
	case lap == l.present+1:
		*l = laps{present: lap, before: l.inPresent}
	default:
		*l = laps{present: lap}
	}
	l.inPresent++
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
		if len(r.all) > 2*r.needed() {
			r.keep(r.needed()) // A burst is over.
		}
	}
	if len(r.all) == cap(r.all) {
		r.keep(r.needed())
	}
	r.all = append(r.all, f)
	r.perSecond[0]++
	r.unsaved++
}

// needed is how many must be kept.
func (r *recent) needed() int {
	lately := 0
	for _, count := range r.perSecond {
		lately += int(count)
	}
	return min(max(minKept, lately, r.unsaved, int(r.laps.inPresent+r.laps.before)), maxKept)
}

// keep forgets all but that many of the newest, and leaves room for more.
func (r *recent) keep(count int) {
	count = min(count, len(r.all))
	kept := r.all[len(r.all)-count:]
	// It grows in a few steps to its usual size, where an eighth more spaces out the copying.
	wanted := max(count+count/8, min(2*count+8, minKept+minKept/8))
	if cap(r.all) < wanted || cap(r.all) > 2*wanted {
		r.all = make([]fingerprint, 0, wanted)
	}
	r.all = append(r.all[:0], kept...)
	r.unsaved = min(r.unsaved, count)
}

// ForgetBursts bounds what senders leave behind that sent a burst and fell silent. While they keep more
// than maxSilentSurplus between them, the longest silent goes back to its last minKept.
func ForgetBursts(memories []*Memory, now time.Duration) {
	var silent []*recent
	surplus := 0
	for _, each := range memories {
		if r := &each.recent; r.count() > minKept && now-r.second >= silentAfter {
			silent = append(silent, r)
			surplus += r.count() - minKept
		}
	}
	slices.SortFunc(silent, func(a, b *recent) int { return cmp.Compare(a.second, b.second) })
	for ; surplus > maxSilentSurplus; silent = silent[1:] {
		surplus -= silent[0].count() - minKept
		silent[0].keep(minKept)
	}
}
