package pipeline

import (
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
)

// parts is all that the pipeline's lock guards.
type parts struct {
	schedule    *schedule
	state       *state
	values      *values
	outbox      *outbox
	devices     *devices
	senders     *senders
	connections *connections
	reporter    *reporter
	intake      *intake
	counters    Counters
}

func newParts(options Options, problem *logonce.Log) *parts {
	p := &parts{schedule: newSchedule()}
	p.state = &state{schedule: p.schedule}
	p.values = &values{schedule: p.schedule, byKey: map[string][]byte{}, changedKeys: map[string]struct{}{}}
	p.outbox = &outbox{
		buffer: options.Buffer, schedule: p.schedule, observer: options.Observer, display: options.Display, problem: problem,
		counters: &p.counters, mint: newMint(options.Gateway), batch: new(buffer.Batch), ticket: 1, liveSince: never,
	}
	p.devices = &devices{
		plan: options.Plan, schedule: p.schedule, state: p.state, lineage: &p.outbox.lineage,
		byID: map[string]*device{}, labelTakers: labelTakers{},
	}
	p.senders = &senders{state: p.state, byName: map[string]*sender{}}
	p.connections = &connections{schedule: p.schedule, state: p.state, users: map[connection][]*device{}, stalled: map[connection]bool{}}
	p.reporter = &reporter{
		schedule: p.schedule, state: p.state, devices: p.devices, outbox: p.outbox, counters: &p.counters, uplinkUp: options.UplinkUp,
	}
	p.devices.emit = p.reporter.emit
	p.intake = &intake{
		schedule: p.schedule, state: p.state, devices: p.devices, senders: p.senders, connections: p.connections,
		outbox: p.outbox, reporter: p.reporter, observer: options.Observer, counters: &p.counters,
	}
	return p
}

// tick lets every device act on the passing of time.
func (p *parts) tick() {
	now := p.schedule.now
	for _, each := range p.devices.byID {
		if p.connections.isStalled(each.connection) {
			each.reducer.Excuse(now)
		}
		if each.reducer.Tick(now, each.emit) {
			p.state.changed(each)
		}
		p.reporter.reportGaps(each)
		each.askForTick(p.schedule)
	}
	if p.outbox.hasRoomForAll() {
		clear(p.connections.stalled)
	}
	p.reporter.reportDrops()
}

// seal adds the changed state, or for a snapshot all of it, to the open batch, and opens next.
func (p *parts) seal(next *buffer.Batch, snapshot bool) sealed {
	batch := p.outbox.batch
	if snapshot {
		p.beginSnapshot(batch)
	}
	p.state.saveLineage(batch, &p.outbox.lineage)
	p.state.saveChanges(batch, p.schedule.startCommit())
	p.values.save(batch)
	return p.outbox.seal(next)
}

// beginSnapshot saves the memories of resends whole, and marks the rest of the state as changed.
func (p *parts) beginSnapshot(batch *buffer.Batch) {
	batch.MarkSnapshot()
	p.outbox.lineage.saved = false
	p.state.deletedKeys = nil
	all := make([]*resends, 0, len(p.devices.byID)+len(p.senders.byName))
	for _, each := range p.devices.byID {
		p.state.changed(each)
		all = append(all, &each.resends)
	}
	for _, each := range p.senders.byName {
		all = append(all, &each.resends)
	}
	p.state.saveWhole(batch, all)
}
