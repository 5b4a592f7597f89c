package judge

import "github.com/weighbridge-io/weighbridge/bridge/message"

// damage is what a gateway has said about damaged files. It is all that excuses a finding.
type damage struct {
	// counted is the number of messages reported lost, by exchange. Those under "" can be of any.
	counted map[string]uint64
	// journalLost is when commits were last reported lost. What came before may be missing or, since
	// the gateway went on from older state, repeated.
	journalLost message.Time
	missed      map[loss]uint64
}

// loss is one way in which an exchange's lost messages show. Each may reach the reported count.
type loss struct{ what, exchange string }

func (d *damage) reported() bool { return len(d.counted) > 0 || d.journalLost != 0 }

func (d *damage) inDoubt(since message.Time) bool {
	return d.journalLost != 0 && since <= d.journalLost
}

func (v *verdict) readLossReports(messages []Message) {
	v.damage = damage{counted: map[string]uint64{}, missed: map[loss]uint64{}}
	each(v, messages, func(m Message, report message.DataDropped) {
		switch {
		case report.Reason == message.DropUnstorable:
			v.unstorable += report.Count
		case report.Reason != message.DropDamaged:
		case !v.Damaged:
			v.failf("damage was reported at %v, and there was none: %s", m.Time, m.Data)
		case report.Count == 0:
			v.damage.journalLost = max(v.damage.journalLost, m.Time)
		default:
			v.damage.counted[report.Exchange] += report.Count
		}
	})
}

// doubtf is failf for a finding that lost commits explain, if it goes back to a time before them.
func (v *verdict) doubtf(since message.Time, format string, args ...any) {
	if !v.damage.inDoubt(since) {
		v.failf(format, args...)
	}
}

// lostf is doubtf for count missing messages, which a report of that many explains too.
func (v *verdict) lostf(kind loss, count uint64, since message.Time, format string, args ...any) (excused bool) {
	if v.damage.inDoubt(since) {
		return true
	}
	v.damage.missed[kind] += count
	excused = v.damage.missed[kind] <= v.damage.counted[kind.exchange]+v.damage.counted[""]
	if !excused {
		v.failf(format, args...)
	}
	return excused
}
