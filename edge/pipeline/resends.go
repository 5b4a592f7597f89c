package pipeline

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/edge/pipeline/resend"
)

// maxSenders bounds the clients whose messages without a device are remembered.
const maxSenders = 2048

// resends is a memory of recent messages, and its place in the stored state.
type resends struct {
	resend.Memory
	key string
	// listed is set while it waits for the next commit.
	listed bool
}

// senders recognises the resends among messages that have no device, such as forwarded ones.
type senders struct {
	state  *state
	byName map[string]*sender
}

type sender struct {
	resends
	name    string
	heardAt time.Duration
}

// of finds or makes a client's memory. At the limit, the longest silent tenth make room.
func (s *senders) of(name string, now time.Duration) *resends {
	found := s.byName[name]
	if found == nil {
		if len(s.byName) >= maxSenders {
			s.forgetSilent()
		}
		found = &sender{name: name, resends: resends{key: senderPrefix + name}}
		s.byName[name] = found
	}
	found.heardAt = now
	return &found.resends
}

func (s *senders) forgetSilent() {
	all := slices.SortedFunc(maps.Values(s.byName), func(a, b *sender) int { return cmp.Compare(a.heardAt, b.heardAt) })
	for _, silent := range all[:len(all)/10] {
		delete(s.byName, silent.name)
		s.state.forgetResends(&silent.resends)
	}
}
