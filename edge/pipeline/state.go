package pipeline

import (
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/pipeline/resend"
)

// stateVersion is the format of the records under the keys below. Format 3 only adds to format 2: the
// deltas of devices' records, and chunks of resend memory that leave out an unchanged topic.
const stateVersion = 3

// Keys in the buffer's state. Any other key belongs to a Space.
const (
	lineageKey    = "lineage"
	devicePrefix  = "D/"
	deltasPrefix  = "E/"
	resendsPrefix = "R/"
	senderPrefix  = "S/"
)

// state knows which of the stored records have changed, and writes those into a commit.
type state struct {
	schedule *schedule

	devices []*device
	// lazyDevices have changes that can wait, whatever is committed before.
	lazyDevices []*device
	// renumbered need only their series saved.
	renumbered  []*device
	resends     []*resends
	deletedKeys []string

	records recordWriter
	scratch []byte
}

// changed has the next commit save the device.
func (s *state) changed(of *device) {
	if of.changed {
		return
	}
	of.changed = true
	s.devices = append(s.devices, of)
	s.schedule.stateChanged()
	s.schedule.tickAfter(0)
}

// changedLazily is changed for input that nobody acknowledges.
func (s *state) changedLazily(of *device) {
	if of.changedLazily {
		return
	}
	of.changedLazily = true
	s.lazyDevices = append(s.lazyDevices, of)
	s.schedule.stateChangedLazily()
	s.schedule.tickAfter(0)
}

// liveValueMade has the next commit save the device's series, so that no number is given twice. Its lazy
// changes still wait: a crash may then bring a second live value for that interval, and nothing worse.
func (s *state) liveValueMade(of *device) {
	switch {
	case !of.changedLazily || of.record.stored == nil:
		s.changed(of)
	case !of.seriesChanged:
		of.seriesChanged = true
		s.renumbered = append(s.renumbered, of)
	}
}

func (s *state) resendsChanged(memory *resends) {
	if memory.listed || !memory.Unsaved() {
		return
	}
	memory.listed = true
	s.resends = append(s.resends, memory)
	s.schedule.stateChanged()
}

// forget has the next commit delete the device's records. Nothing is saved for it from then on.
func (s *state) forget(gone *device) {
	s.delete(gone.record.wholeKey)
	s.delete(gone.record.deltasKey)
	gone.record = record{}
	s.forgetResends(&gone.resends)
}

func (s *state) forgetResends(memory *resends) {
	s.delete(memory.key)
	memory.key = ""
}

func (s *state) delete(key string) {
	s.deletedKeys = append(s.deletedKeys, key)
	s.schedule.stateChanged()
}

// saveChanges adds what has changed to the batch.
func (s *state) saveChanges(batch *buffer.Batch, withLazy bool) {
	for _, key := range s.deletedKeys {
		batch.Delete(key)
	}
	s.deletedKeys = nil
	for _, each := range s.devices {
		s.saveDevice(batch, each)
	}
	s.devices = emptied(s.devices)
	if withLazy {
		s.saveLazyDevices(batch)
	}
	for _, each := range s.renumbered {
		s.saveSeries(batch, each)
	}
	s.renumbered = emptied(s.renumbered)
	for _, memory := range s.resends {
		memory.listed = false
		if memory.key != "" && memory.Unsaved() {
			s.scratch = memory.AppendChunk(s.scratch[:0])
			batch.Append(memory.key, s.scratch)
		}
	}
	s.resends = emptied(s.resends)
}

func (s *state) saveLazyDevices(batch *buffer.Batch) {
	for _, each := range s.lazyDevices {
		if each.changedLazily {
			s.saveDevice(batch, each)
		}
	}
	s.lazyDevices = emptied(s.lazyDevices)
}

func (s *state) saveDevice(batch *buffer.Batch, saved *device) {
	saved.changed, saved.changedLazily = false, false
	saved.seriesChanged = false
	if saved.record.wholeKey == "" {
		return
	}
	codec := compact.Writer(s.scratch[:0])
	saved.code(&codec, 0)
	s.scratch = saved.reducer.AppendState(codec.Data())
	s.records.write(batch, &saved.record, s.scratch, s.schedule.now.Mono)
	saved.askForTick(s.schedule)
}

// saveSeries replaces only the series, with which a device's record starts.
func (s *state) saveSeries(batch *buffer.Batch, saved *device) {
	if !saved.seriesChanged || saved.record.stored == nil {
		return
	}
	saved.seriesChanged = false
	var old series
	rest := compact.Reader(saved.record.stored)
	old.code(&rest)
	codec := compact.Writer(s.scratch[:0])
	saved.series.code(&codec)
	s.scratch = append(codec.Data(), rest.Data()...)
	s.records.write(batch, &saved.record, s.scratch, s.schedule.now.Mono)
}

// saveWhole adds all memories to a snapshot.
func (s *state) saveWhole(batch *buffer.Batch, all []*resends) {
	memories := make([]*resend.Memory, len(all))
	for i, each := range all {
		memories[i] = &each.Memory
	}
	resend.ForgetBursts(memories, s.schedule.now.Mono)
	for _, each := range all {
		if !each.IsEmpty() {
			s.scratch = each.AppendWhole(s.scratch[:0])
			batch.Put(each.key, s.scratch)
		}
	}
}

func (s *state) saveLineage(batch *buffer.Batch, of *lineage) {
	if of.saved {
		return
	}
	codec := compact.Writer(s.scratch[:0])
	of.code(&codec)
	batch.Put(lineageKey, codec.Data())
	of.saved = true
}

// emptied keeps a list's memory, but nothing that it points to.
func emptied[T any](list []*T) []*T {
	clear(list)
	return list[:0]
}
