package resend

import (
	"math"

	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// longRun is how many rises in a row earn trust back.
const longRun = 64

// trend says whether a device's packet ids, or its times, go up from each message to the next.
type trend struct {
	// run counts the newest messages over which they have.
	run uint16
	// doubted is set once they have failed to.
	doubted bool
}

func (t *trend) rise() {
	if t.run < math.MaxUint16 {
		t.run++
	}
}

func (t *trend) restart(doubted bool) { t.run, t.doubted = 1, doubted }

// holds reports whether at least that many messages bear the trend out, or a long run after a doubt.
func (t *trend) holds(messages uint16) bool {
	if t.doubted {
		return t.run >= longRun
	}
	return t.run >= messages
}

func (t *trend) code(codec *compact.Codec) {
	compact.Uint(codec, &t.run)
	codec.Bool(&t.doubted)
}
