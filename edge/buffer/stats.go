package buffer

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

// Stats is a snapshot of the buffer. Its counters start at zero with each Open.
type Stats struct {
	// Bytes is what the folder takes on disk, and Limit is max_size.
	Bytes int64 `json:"bytes"`
	Limit int64 `json:"limit"`
	// MessageBytes is what stored messages take. At Capacity, which a small disk lowers, live values
	// are shed and then input is held up.
	MessageBytes int64 `json:"messagebytes"`
	Capacity     int64 `json:"capacity"`
	DiskFree     int64 `json:"diskfree"`
	// Count is the number of messages that wait, without those set aside or held.
	Count    uint64      `json:"count"`
	Flows    []FlowStats `json:"flows"`
	SetAside uint64      `json:"setaside"`
	// Held is the number of messages that were made under a former name of the gateway, and HeldName
	// the last such name. HeldReleased is set once a person has asked for them to be sent.
	Held         uint64 `json:"held"`
	HeldName     string `json:"heldname,omitempty"`
	HeldReleased bool   `json:"heldreleased,omitempty"`

	// Messages given up, by reason.
	Shed      uint64 `json:"shed"`
	Damaged   uint64 `json:"damaged"`
	Discarded uint64 `json:"discarded"`
	// DamagedFolders are the paths of the damaged databases that were kept.
	DamagedFolders []string `json:"damagedfolders,omitempty"`

	Commits        uint64 `json:"commits"`
	FailedCommits  uint64 `json:"failedcommits"`
	CommittedBytes uint64 `json:"committedbytes"`
	// SyncTime is what all commits together took to be written and synced.
	SyncTime     time.Duration `json:"syncnanoseconds"`
	LastSyncTime time.Duration `json:"lastsyncnanoseconds"`

	Problems []message.Problem `json:"problems"`
}

// FlowStats is about the messages for one exchange. The exchange of command replies is empty.
type FlowStats struct {
	Exchange string `json:"exchange"`
	Count    uint64 `json:"count"`
	Bytes    int64  `json:"bytes"`
	// Oldest is when the oldest waiting message was stored, or somewhat before. It is zero if none waits.
	Oldest    time.Time `json:"oldest,omitzero"`
	Added     uint64    `json:"added"`
	Confirmed uint64    `json:"confirmed"`
}

// Stats does not touch the disk, and takes no longer for a large backlog.
func (b *Buffer) Stats() Stats {
	space := b.space.state()
	damagedFolders, damagedBytes := b.folder.listDamaged()
	stats := Stats{
		Bytes: space.ring.footprint + space.used.backlog + space.reserveFile + damagedBytes, Limit: b.sizes.limit,
		MessageBytes: space.used.total, Capacity: space.capacity, DiskFree: space.diskFree, DamagedFolders: damagedFolders,
		Commits: space.ring.commits, FailedCommits: space.ring.failedCommits, CommittedBytes: space.ring.committedBytes,
		SyncTime: space.ring.syncTime, LastSyncTime: space.ring.lastSyncTime,
	}
	losses := b.catalog.describe(&stats)
	stats.Problems = b.problems(&stats, &space, losses)
	return stats
}

// describe fills in the numbers of messages.
func (c *catalog) describe(stats *Stats) lossCounts {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.flows {
		switch {
		case f.flowKey == setAsideKey:
			stats.SetAside = f.count()
		case c.names.isFormer(f.flowKey):
			stats.Held += f.count()
		default:
			stats.Count += f.count()
			stats.Flows = append(stats.Flows, FlowStats{f.exchange, f.count(), f.bytes(), f.oldest(), f.added, f.confirmed})
		}
	}
	slices.SortFunc(stats.Flows, func(a, b FlowStats) int { return strings.Compare(a.Exchange, b.Exchange) })
	if stats.Held > 0 {
		stats.HeldName, stats.HeldReleased = c.names.former, c.names.released
	}
	counts := c.ledger.counts
	stats.Shed = counts.shed
	stats.Damaged = counts.damaged
	stats.Discarded = counts.discarded
	return counts
}

const codeFailing = "buffer_failing"

func (b *Buffer) problems(stats *Stats, space *spaceState, losses lossCounts) (problems []message.Problem) {
	add := func(holds bool, code, text, nextStep string) {
		if holds {
			problems = append(problems, message.Problem{Code: code, Text: text, NextStep: nextStep})
		}
	}
	const makeRoom = "Restore the link to RabbitMQ, or raise buffer.max_size."
	dir, open := b.folder.dir.Name(), b.HasRoom(ClassSamples)
	add(space.bufferFull, "buffer_full",
		fmt.Sprintf("The buffer has reached its limit of %s, so devices get no acknowledgements.", settings.Size(b.sizes.limit)), makeRoom)
	add(space.diskFull, "disk_full",
		fmt.Sprintf("The disk that holds %s is full, so devices get no acknowledgements.", dir),
		"Free some space on it, but delete nothing in that folder. Work resumes by itself.")
	add(!b.HasRoom(ClassReserve), "buffer_reserve_used",
		"The reserve is used up too, so events of serial scales are being lost.", "Make room in the buffer or on its disk now.")
	add(b.now().Sub(losses.lastShed) < 5*time.Minute && stats.MessageBytes > stats.Capacity/2,
		"buffer_shedding", "The oldest live values are being dropped to make room. Events and aggregates are kept.", makeRoom)
	add(open && !b.HasRoom(ClassForwarded), "forwarded_share_full",
		"Forwarded messages have used up their share of the buffer, so their senders are held up.",
		"Restore the link to RabbitMQ, or raise buffer.forwarded_percent.")
	const invalidWait = "senders of invalid messages are held up. Those from another broker are dropped and counted."
	add(open && space.invalidShareFull, "invalid_share_full",
		"Invalid messages have used up their share of the buffer, so "+invalidWait,
		"Restore the link to RabbitMQ, and mend the devices that send them.")
	add(open && space.nearlyFull, "buffer_nearly_full",
		"Messages that cannot be shed take over 90% of the buffer. Soon no device will get acknowledgements, and already "+invalidWait, makeRoom)
	const sortOut = "Look at them with `weighbridge buffer`, mend the cause, then retry or discard them."
	add(stats.SetAside > 0, "messages_set_aside", fmt.Sprintf("Messages that RabbitMQ refused are set aside: %d.", stats.SetAside), sortOut)
	add(space.setAsideFull, "set_aside_full",
		"No more messages can be set aside, so the next one that RabbitMQ refuses holds up its exchange.", sortOut)
	add(stats.Held > 0 && !stats.HeldReleased, "messages_held",
		fmt.Sprintf("Messages that were made under the gateway's former name %s are held back: %d.", stats.HeldName, stats.Held),
		"If this gateway was renamed, run `weighbridge buffer send --held`. "+
			"If its data was copied from one that still runs, run `weighbridge buffer discard --held`.")
	add(stats.HeldReleased, "held_messages_unsent",
		fmt.Sprintf("Messages of the gateway's former name %s are still to be sent: %d.", stats.HeldName, stats.Held),
		"If RabbitMQ refuses them, allow that name's routing keys for now, or run `weighbridge buffer discard --held`.")
	add(b.now().Sub(losses.lastDamage) < time.Hour || len(stats.DamagedFolders) > 0, "buffer_damaged",
		"Part of the buffer was damaged. All that could be read is sent, and any loss is reported in DATA_DROPPED.",
		fmt.Sprintf("Check the storage and the power supply. This shows for an hour, and for as long as there is a %s* folder in %s, which you may delete.", damagedPrefix, dir))
	faults := b.health.outcomes()
	for _, what := range slices.Sorted(maps.Keys(faults)) {
		if err := faults[what]; err != nil {
			add(!space.diskFull || !disk.IsFull(err), codeFailing, fmt.Sprintf("The buffer cannot %s: %v.", what, err),
				"Check the disk, and that the agent's user owns "+dir+". It keeps trying.")
		}
	}
	return problems
}
