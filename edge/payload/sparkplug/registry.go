package sparkplug

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
)

// Limits on what births may describe. Past the last two, the node that has been silent longest is
// forgotten, and will be asked for its births when it sends again.
const (
	MaxBirthMetrics = 10_000
	MaxMetrics      = 50_000
	MaxDevices      = 10_000
)

// A stored birth is under birthKey and the device's id, and a node's bdSeq under sessionKey and its id.
const (
	birthKey   = "sparkplug/birth/"
	sessionKey = "sparkplug/session/"
)

// definition is what a birth says about a metric.
type definition struct {
	name, unit []byte
	alias      uint64
	hasAlias   bool
	datatype   datatype
}

// catalog has the metrics of one device. Many nodes number each device's aliases from the start,
// though the specification forbids it, so they are not shared.
type catalog struct {
	byName  map[string]*definition
	byAlias map[uint64]*definition
}

func (c *catalog) add(d definition) error {
	if c.byName == nil {
		c.byName, c.byAlias = map[string]*definition{}, map[uint64]*definition{}
	}
	if len(c.byName) == MaxBirthMetrics || len(c.byAlias) == MaxBirthMetrics {
		return fmt.Errorf("the birth is over the limit of %d metrics", MaxBirthMetrics)
	}
	c.byName[string(d.name)] = &d
	if !d.hasAlias {
		return nil
	}
	// Some nodes write the alias 0 on every metric that has none. Data under a shared alias cannot be read.
	if other, taken := c.byAlias[d.alias]; taken && (other == nil || string(other.name) != string(d.name)) {
		c.byAlias[d.alias] = nil
		return nil
	}
	c.byAlias[d.alias] = &d
	return nil
}

// encode writes the catalog as the metrics of a Sparkplug payload, with each unit as the value.
func (c *catalog) encode() []byte {
	var stored, one []byte
	for _, name := range slices.Sorted(maps.Keys(c.byName)) {
		d := c.byName[name]
		one = appendBytes(one[:0], metricName, d.name)
		one = appendVarint(one, metricType, uint64(d.datatype))
		one = appendBytes(one, metricValue+protowire.Number(stringValue-intValue), d.unit)
		if d.hasAlias {
			one = appendVarint(one, metricAlias, d.alias)
		}
		stored = appendBytes(stored, payloadMetric, one)
	}
	// The time is never read. It keeps an empty catalog from being an empty value.
	return appendVarint(stored, payloadTime, 0)
}

func (c *catalog) decode(stored []byte) error {
	fields := cursor{rest: stored}
	for fields.seek(payloadMetric) {
		var m metric
		if err := m.read(fields.content()); err != nil {
			return err
		}
		if err := c.add(definition{m.name, m.value.bytes, m.alias, m.hasAlias, m.datatype}); err != nil {
			return err
		}
	}
	return fields.err
}

// device is a node's device, or the node as the sender of its own metrics.
type device struct {
	catalog catalog
	scale   scaleState
	// isBorn is false for one that has only sent data.
	isBorn bool
}

// node is an edge node.
type node struct {
	id string
	// session is the bdSeq of its birth, if that is known.
	session *uint64
	// devices is keyed by their whole ids.
	devices  map[string]*device
	heard    message.Time
	sequence sequence
	requests requests
	// isRestored is set until its first message after our restart. It may have been born again meanwhile.
	isRestored bool
}

// deviceIDs lists a node, which may be unknown, and then its devices.
func (n *node) deviceIDs(id string) []string {
	ids := []string{id}
	if n != nil {
		ids = slices.AppendSeq(ids, maps.Keys(n.devices))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// registry has the nodes and what their births said, and keeps the store in step.
type registry struct {
	byID map[string]*node
	// devices counts the nodes as well.
	devices, metrics int
}

func newRegistry() registry { return registry{byID: map[string]*node{}} }

// device is nil for one that is not known.
func (r *registry) device(at address) *device {
	if n := r.byID[at.node]; n != nil {
		return n.devices[at.device]
	}
	return nil
}

func (r *registry) node(id string) *node {
	n := r.byID[id]
	if n == nil {
		n = &node{id: id, devices: map[string]*device{}}
		r.byID[id] = n
		r.devices++
	}
	return n
}

// hear notes a message's sender, and gives its node.
func (r *registry) hear(from address, now message.Time, store format.Store) *node {
	n := r.node(from.node)
	n.heard = now
	if n.devices[from.device] == nil {
		r.set(n, from.device, &device{})
		r.makeRoom(n, from.device, store)
	}
	return n
}

// startSession forgets all that a node's births have said.
func (r *registry) startSession(n *node, session *uint64, store format.Store) {
	for id := range n.devices {
		r.forget(n, id, store)
	}
	if session != nil {
		store.Put(sessionKey+n.id, binary.BigEndian.AppendUint64(nil, *session))
	} else if n.session != nil {
		store.Delete(sessionKey + n.id)
	}
	n.session = session
}

func (r *registry) learn(n *node, id string, born *device, store format.Store) {
	r.forget(n, id, store)
	r.set(n, id, born)
	if born.isBorn {
		store.Put(birthKey+id, born.catalog.encode())
	}
	r.makeRoom(n, id, store)
}

func (r *registry) set(n *node, id string, d *device) {
	n.devices[id] = d
	r.devices++
	r.metrics += len(d.catalog.byName)
}

func (r *registry) forget(n *node, id string, store format.Store) {
	d := n.devices[id]
	if d == nil {
		return
	}
	delete(n.devices, id)
	r.devices--
	r.metrics -= len(d.catalog.byName)
	if d.isBorn {
		store.Delete(birthKey + id)
	}
}

// makeRoom forgets other nodes until the limits hold, or failing that the device that was just added.
func (r *registry) makeRoom(current *node, added string, store format.Store) {
	for r.devices > MaxDevices || r.metrics > MaxMetrics {
		var oldest *node
		for _, n := range r.byID {
			if n != current && (oldest == nil || n.heard < oldest.heard) {
				oldest = n
			}
		}
		if oldest == nil {
			r.forget(current, added, store)
			return
		}
		r.startSession(oldest, nil, store)
		delete(r.byID, oldest.id)
		r.devices--
	}
}

// restore skips a birth that it cannot read: its node is asked for it again.
func (r *registry) restore(stored map[string][]byte) {
	for key, value := range stored {
		if id, ok := strings.CutPrefix(key, sessionKey); ok && len(value) == 8 {
			r.node(id).session = new(binary.BigEndian.Uint64(value))
		}
		id, ok := strings.CutPrefix(key, birthKey)
		levels := strings.Split(id, "/")
		born := &device{isBorn: true}
		if ok && len(levels) >= 2 && born.catalog.decode(value) == nil {
			n := r.node(levels[0] + "/" + levels[1])
			n.isRestored = true
			r.set(n, id, born)
		}
	}
}
