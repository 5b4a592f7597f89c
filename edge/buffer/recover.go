package buffer

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/badgerlog"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/ring"
)

// Recovered is the state as of the last commit.
type Recovered struct {
	State map[string][]byte
	// StateDamaged means that commits are missing, so that any value may be stale, missing, or
	// lack appended chunks. It stays set at each start until a snapshot is committed.
	StateDamaged bool
}

// recovery fills a catalog from the folder. No one else has the catalog yet, so its lock is not taken.
type recovery struct {
	*catalog
	state    map[string][]byte
	segments []*segment
	journals oldJournals
	// pending is the last commit read. It counts unless the next one has the same number.
	pending     badgerlog.Value
	pendingFrom *ring.Commit
	// last is the number of the last commit applied, and lastMissing that of the last one that is
	// missing since the newest snapshot.
	last, lastMissing uint64
	snapshotLap       uint32
}

func recoverFolder(b *Buffer, syncFile func(*os.File) error) (Recovered, error) {
	r := recovery{catalog: b.catalog, state: map[string][]byte{}}
	if err := r.list(); err != nil {
		return Recovered{}, err
	}
	opened, found, err := ring.Open(r.folder.dir.Name(), syncFile)
	if err != nil {
		return Recovered{}, err
	}
	err = r.readCommits(&found)
	if err == nil {
		err = r.checkEnd(&found)
	}
	if err == nil {
		err = r.placeSegments()
	}
	if err != nil {
		return Recovered{}, errors.Join(err, opened.Close())
	}
	r.journals.damaged = r.accountForLosses()
	b.mover.journals = r.journals
	b.committer.ring, b.committer.next = opened, max(r.last, r.lastMissing)+1
	b.committer.status = ringStatus{snapshotLap: r.snapshotLap, lapBegun: r.now()}
	b.committer.reviewLocked()
	return Recovered{State: r.state, StateDamaged: r.lastMissing > 0}, nil
}

func (r *recovery) list() error {
	r.folder.clearStaging()
	entries, err := os.ReadDir(r.folder.dir.Name())
	for _, entry := range entries {
		name := entry.Name()
		if _, ok := journalSalt(name); ok {
			r.journals.names = append(r.journals.names, name)
		} else if s, ok := parseSegmentName(name); ok {
			r.segments = append(r.segments, s)
		} else if strings.HasPrefix(name, damagedPrefix) {
			r.folder.noteDamaged(name)
		} else if strings.HasPrefix(name, temporaryPrefix) {
			r.health.report(taskRemove, r.folder.remove(name))
		}
	}
	return err
}

func (r *recovery) readCommits(found *ring.Found) error {
	if err := r.journals.read(r.folder, func(value badgerlog.Value) { r.take(value, nil) }); err != nil {
		return err
	}
	for _, commit := range found.Commits {
		data, err := commit.Read(0, commit.Size())
		if err != nil && !disk.IsDamage(err) {
			return err
		}
		r.take(badgerlog.Value{Number: commit.Number(), Payload: data}, &commit)
	}
	r.take(badgerlog.Value{}, nil)
	return nil
}

// checkEnd looks for signs of commits after the last one that could be read.
func (r *recovery) checkEnd(found *ring.Found) error {
	reached, doubtful := found.Reached, false
	if len(found.Commits) == 0 {
		last, known, err := readLast(r.folder)
		if err != nil {
			return err
		}
		reached = max(reached, last)
		doubtful = !known && len(r.journals.names)+len(r.segments) > 0
	}
	hasRing := r.folder.marked || len(found.Commits) > 0
	if doubtful || (hasRing && found.MayHaveLost(max(r.last, reached)+1)) {
		reached = max(reached, r.last+1)
	}
	if reached > r.last {
		r.lastMissing = reached
	}
	return nil
}

// take applies the pending commit unless the next voids it. from is nil for a commit of format 1.
func (r *recovery) take(next badgerlog.Value, from *ring.Commit) {
	if number := r.pending.Number; number != next.Number && number > r.last {
		if number > r.last+1 {
			r.lastMissing = number - 1
		}
		r.last = number
		if err := r.replay(r.pending.Payload, r.pendingFrom); err != nil {
			r.lastMissing = number
		}
	}
	r.pending, r.pendingFrom = next, from
}

func (r *recovery) replay(data []byte, from *ring.Commit) error {
	record, err := parseRecord(data)
	if err != nil {
		return err
	}
	for _, entry := range record.flows {
		f := r.flowLocked(entry.key)
		for _, stored := range entry.blocks {
			if stored.first < f.next {
				continue
			}
			added := stored.in(from, record.unix)
			if from == nil {
				added.packed = slices.Clone(stored.data.of(data))
			}
			f.addBlock(added)
			f.next = stored.end
		}
		f.next = max(f.next, entry.next)
		f.done.add(entry.done...)
	}
	r.names = record.names
	r.ledger.damageSeen = max(r.ledger.damageSeen, record.damageSeen)
	if record.snapshot {
		clear(r.state)
		r.lastMissing = 0
		if from != nil {
			r.snapshotLap = from.Lap()
		}
	}
	changes, err := r.packer.unpack(record.state.of(data), record.stateSize)
	if err != nil {
		return err
	}
	return errors.Join(applyChanges(r.state, changes), r.replayLosses(record.losses.of(data)))
}

func (r *recovery) replayLosses(packed []byte) error {
	list, err := r.packer.unpack(packed, 0)
	if err != nil || len(list) == 0 {
		return err
	}
	var losses []message.DataDropped
	if err := json.Unmarshal(list, &losses); err != nil {
		return err
	}
	r.ledger.list = nil
	for _, loss := range losses {
		r.ledger.add(loss)
	}
	return nil
}

// placeSegments gives each segment to its flow. It opens none, unless the commits have lost the flow.
func (r *recovery) placeSegments() error {
	slices.SortFunc(r.segments, func(a, b *segment) int { return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(b.end, a.end)) })
	flows := map[uint64]*flow{}
	for _, f := range r.flows {
		flows[f.id()] = f
	}
	for _, s := range r.segments {
		f := flows[s.flowID]
		if f == nil {
			content, err := s.read(r.folder)
			if err != nil {
				return err
			}
			if len(content.blocks) == 0 {
				r.loseLocked(damageOf("", s.end-s.first))
				r.health.report(taskRemove, r.dispose(s.name, true))
				continue
			}
			// How far it was confirmed is not known, so all that is still stored is sent.
			f = r.flowLocked(content.key)
			flows[s.flowID] = f
			r.finishLocked(f, span{0, s.first})
			r.names.generation = max(r.names.generation, f.generation)
		}
		if longer, _ := f.locate(s.first); longer != nil && longer.end >= s.end {
			// It was merged into that one just before a crash.
			r.health.report(taskRemove, r.folder.remove(s.name))
			continue
		}
		f.addSegment(s)
		f.next = max(f.next, s.end)
	}
	return nil
}

// accountForLosses reports whether anything is lost.
func (r *recovery) accountForLosses() bool {
	lost := r.lastMissing > 0
	for _, f := range r.flows {
		f.saved = slices.Clone(f.done)
		f.dropBlocks(func(part span) bool {
			s, _ := f.locate(part.first)
			moved := s != nil && s.end >= part.end
			return moved || f.saved.covers(part)
		})
		missing := f.missing()
		r.writeOffLocked(f, missing...)
		lost = lost || len(missing) > 0
	}
	if r.lastMissing > r.ledger.damageSeen {
		r.ledger.damageSeen = r.lastMissing
		r.loseLocked(message.DataDropped{
			Reason: message.DropDamaged,
			Detail: "part of the buffer's journal could not be read: samples of open minutes and unsent messages may be lost, " +
				"and a minute, weighing or command result from before now may come twice",
		})
	}
	return lost
}
