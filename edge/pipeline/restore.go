package pipeline

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/pipeline/resend"
	"github.com/weighbridge-io/weighbridge/edge/pipeline/sequence"
)

// longAgo is an age at which no live value is current.
const longAgo = time.Hour

// Keys of state format 1. The first commit replaces them.
const (
	format1DevicePrefix  = "d/"
	format1ResendsPrefix = "p/"
)

// restorer fills a new pipeline's parts from what the buffer has recovered.
type restorer struct {
	*parts
	buffer.Recovered
}

// restore reports whether the state was written in another folder than this one.
func (r restorer) restore(gateway message.Gateway, folder string) (copied bool, err error) {
	stored := &r.outbox.lineage
	codec := compact.Reader(r.State[lineageKey])
	stored.code(&codec)
	if stored.version > stateVersion {
		return false, fmt.Errorf("the stored state has format %d, and this version reads up to %d: install the newer version again",
			stored.version, stateVersion)
	}
	if err := r.restoreRecords(); err != nil {
		return false, err
	}
	isKnown, oldName := codec.Err() == nil, stored.gateway
	isRenamed := isKnown && stored.gateway != gateway
	copied = !isRenamed && stored.folder != "" && folder != "" && stored.folder != folder
	if !isKnown || r.StateDamaged {
		// Stale numbers would be given out a second time.
		r.startLineage()
	}
	if isRenamed {
		r.leaveName(oldName)
		r.startLineage()
	}
	stored.version = stateVersion
	stored.gateway, stored.folder = gateway, folder
	r.resume()
	return copied, nil
}

func (r restorer) restoreRecords() error {
	for key, value := range r.State {
		var err error
		prefix, name := splitKey(key)
		switch prefix {
		case lineageKey, resendsPrefix, deltasPrefix:
		case devicePrefix:
			err = r.restoreDevice(name, value)
		case senderPrefix:
			r.senders.of(name, 0).Memory = resend.Restore(value)
		case format1DevicePrefix:
			err = r.restoreFormat1Device(name, value)
			r.state.delete(key)
		case format1ResendsPrefix:
			r.state.delete(key)
		default:
			r.values.byKey[key] = bytes.Clone(value)
		}
		if err != nil {
			return fmt.Errorf("restore the state of device %q: %w", name, err)
		}
	}
	return nil
}

// splitKey cuts after the first slash.
func splitKey(key string) (prefix, name string) {
	_, name, _ = strings.Cut(key, "/")
	return key[:len(key)-len(name)], name
}

func (r restorer) restoreDevice(id string, stored []byte) error {
	restored := r.devices.register(id)
	deltas := r.State[deltasPrefix+id]
	restored.record.hasDeltas = len(deltas) > 0
	codec := compact.Reader(applyDeltas(stored, deltas))
	restored.code(&codec, r.schedule.now.Mono)
	restored.resends.Memory = resend.Restore(r.State[resendsPrefix+id])
	return r.restoreReducer(restored, &codec)
}

func (r restorer) restoreFormat1Device(id string, stored []byte) error {
	if r.State[devicePrefix+id] != nil {
		return nil // Damage has brought the older record back.
	}
	restored := r.devices.register(id)
	codec := compact.Reader(stored)
	restored.series.code(&codec)
	compact.Uint(&codec, &restored.dropped)
	compact.Text(&codec, &restored.profile)
	restored.resends.Memory = resend.RestoreFormat1(&codec, r.State[format1ResendsPrefix+id])
	r.state.changed(restored)
	r.state.resendsChanged(&restored.resends)
	return r.restoreReducer(restored, &codec)
}

func (r restorer) restoreReducer(of *device, rest *compact.Codec) (err error) {
	if rest.Err() != nil {
		return rest.Err()
	}
	of.reducer, err = aggregate.RestoreDevice(r.devices.settle(of), rest.Data(), r.schedule.now)
	return err
}

// startLineage starts every series anew.
func (r restorer) startLineage() {
	r.outbox.lineage = lineage{name: randomName()}
	for _, each := range r.devices.byID {
		each.series = r.outbox.lineage.newSeries()
		r.state.changed(each)
	}
}

// leaveName closes what was open under the gateway's old name, and holds that for the operator. We
// cannot tell a renamed gateway from the copy of one that goes on, and will send the same minutes.
// The devices start afresh: an order, a load or a meter's reading may be the other gateway's.
func (r restorer) leaveName(old message.Gateway) {
	r.outbox.buffer.HoldBacklog(old.String())
	own := r.outbox.mint
	r.outbox.mint = newMint(old)
	for _, each := range r.devices.byID {
		each.reducer.Flush(r.schedule.now, func(fact message.Fact) {
			if fact.Data.Type() != message.TypeLiveValue {
				r.outbox.hold(&each.series, each.id, fact)
			}
		})
		each.reducer = aggregate.NewDevice(r.devices.settle(each))
		each.sequence = sequence.Tracker{}
	}
	r.outbox.mint = own
	for key := range r.values.all(SpaceCommands) {
		r.values.delete(SpaceCommands, key)
	}
}

// resume sends what fell due while the agent was away, and asks for the first commit.
func (r restorer) resume() {
	r.devices.self = r.devices.byID[message.GatewaySubject]
	if r.devices.self == nil {
		r.devices.self = r.devices.create(message.GatewaySubject, "", "")
	}
	r.devices.createDeclared()
	for _, each := range r.devices.byID {
		each.reducer.SendOverdueLive(r.schedule.now, each.emit)
		r.reporter.hasDrops = r.reporter.hasDrops || each.dropped > 0
	}
	if r.outbox.liveSince != never {
		r.outbox.liveSince -= longAgo
	}
	r.schedule.tickAfter(0)
	r.schedule.flush()
}
