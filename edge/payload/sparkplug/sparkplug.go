// Package sparkplug reads Eclipse Sparkplug B, as a host application that is not the primary one.
//
// It remembers what births say about each metric, holds data back until a birth explains it, and
// counts the messages that a node's seq shows to be lost.
package sparkplug

import (
	"errors"
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// Format is Sparkplug B.
var Format = format.Format{Name: "sparkplug", NamesReadings: true, NamesDevices: true, New: func() format.Parser {
	return &host{topics: map[string]address{}, nodes: newRegistry()}
}}

// maxCachedTopics bounds the cache of topics, which starts again empty.
const maxCachedTopics = 16384

// host is the format.Keeper for one MQTT source.
type host struct {
	topics  map[string]address
	nodes   registry
	backlog backlog
	agenda  agenda
	reader  metricReader
	// last is what Taken has to do for the message that was parsed last.
	last plan
	// offered is the held message that Next gave last.
	offered *heldMessage
}

// plan is what a message changes. With verbOfHost that is nothing.
type plan struct {
	address
	header
	received message.Time
	// born and session are what a birth says.
	born    *device
	session *uint64
	// hold is the message, if it has to wait.
	hold *heldMessage
	// isUnborn is set for data from a device whose birth is not known, or may have been missed.
	isUnborn   bool
	noRequests bool
}

func (h *host) Parse(in *format.Message, out *format.Parsed) error {
	h.last = plan{}
	if !in.Held {
		h.offered = nil
	}
	out.Reset()
	out.Add(tape.Null, nil, nil)
	out.Grouped = true
	to, err := h.address(in)
	if err != nil || to.verb == verbOfHost {
		return err
	}
	out.Device = to.device
	head, err := readHeader(in.Payload)
	if err != nil {
		return err
	}
	h.reader.out, h.reader.options = out, in.Options
	if in.Held {
		return h.parseHeld(to, head)
	}
	h.last.address, h.last.header = to, head
	h.last.received, h.last.noRequests = in.Received, in.NoRequests
	switch to.verb {
	case verbBirth:
		return h.parseBirth(in, out)
	case verbDeath:
		return h.parseDeath(out)
	}
	return h.parseData(in, out)
}

func (h *host) address(in *format.Message) (address, error) {
	if known, ok := h.topics[in.Topic]; ok {
		return known, nil
	}
	to, err := parseTopic(in.Topic)
	if err != nil || to.verb == verbOfHost {
		return to, err
	}
	if err := in.CheckDevice(to.device); err != nil {
		return to, err
	}
	if len(h.topics) >= maxCachedTopics {
		clear(h.topics)
	}
	h.topics[in.Topic] = to
	return to, nil
}

// read adds the payload's metrics to the output, and gives the device as it is after them. For a
// birth that is a new one, which is not yet in the registry.
func (h *host) read(to address, head header) (*device, error) {
	from := h.nodes.device(to)
	if from == nil || to.verb != verbData {
		from = &device{}
	}
	h.reader.known, h.reader.scale = &from.catalog, &from.scale
	h.reader.isBirth = to.verb == verbBirth
	return from, h.reader.readPayload(head)
}

func (h *host) parseBirth(in *format.Message, out *format.Parsed) error {
	born, err := h.read(h.last.address, h.last.header)
	if err != nil {
		// What the old birth said no longer holds either.
		h.last.born = &device{}
		return err
	}
	born.isBorn = true
	h.last.born, h.last.session = born, h.reader.session
	out.Online = true
	// The data that this birth explains is older than its values, and so goes first.
	if h.backlog.has(h.last.address) && h.backlog.hasRoom(in) {
		out.Groups = out.Groups[:0]
		h.last.hold = newHeldMessage(in, h.last.address)
	}
	return nil
}

func (h *host) parseDeath(out *format.Parsed) error {
	_, err := h.read(h.last.address, h.last.header)
	out.Groups = out.Groups[:0]
	if !h.last.isOfNode() {
		out.Offline = []string{h.last.device}
		return err
	}
	// A broker may send the will of an old connection after the birth on a new one.
	dying := h.nodes.byID[h.last.node]
	if err != nil || (dying != nil && dying.session != nil && h.reader.session != nil && *dying.session != *h.reader.session) {
		h.last = plan{}
		return err
	}
	out.Offline = dying.deviceIDs(h.last.node)
	return nil
}

func (h *host) parseData(in *format.Message, out *format.Parsed) error {
	from, err := h.read(h.last.address, h.last.header)
	h.last.isUnborn = !from.isBorn
	if err == nil {
		return nil
	}
	if _, unknown := errors.AsType[*unknownError](err); !unknown {
		return err
	}
	out.Groups, h.last.isUnborn = out.Groups[:0], true
	if !h.backlog.hasRoom(in) {
		return fmt.Errorf("%w, and the limit of %d messages or %d bytes that wait for a birth is reached", err, MaxHeldMessages, MaxHeldBytes)
	}
	out.Held = err.Error()
	if !in.Repeat || !h.backlog.hasCopy(in, h.last.address) {
		h.last.hold = newHeldMessage(in, h.last.address)
	}
	return nil
}

func (h *host) parseHeld(to address, head header) error {
	if to.verb == verbData && h.offered.refusal != "" {
		return errors.New(h.offered.refusal)
	}
	// Old values must not take the place of the scale's newer ones.
	if from := h.nodes.device(to); from != nil {
		newest := from.scale
		from.scale = scaleState{}
		defer func() { from.scale = newest }()
	}
	_, err := h.read(to, head)
	return err
}

func (h *host) Taken(store format.Store) {
	if h.offered != nil {
		h.backlog.release(h.offered, store)
		h.offered = nil
		return
	}
	change := &h.last
	if change.verb == verbOfHost {
		return
	}
	sender := h.nodes.hear(change.address, change.received, store)
	sender.requests.forbidden = change.noRequests
	switch {
	case change.verb == verbBirth && change.isOfNode():
		sender.sequence.restart(change.header)
		sender.requests.wanted = false
		h.nodes.startSession(sender, change.session, store)
	case change.verb == verbDeath && change.isOfNode():
		sender.sequence.restart(header{})
		sender.requests.wanted = false
		h.nodes.startSession(sender, nil, store)
	default:
		sender.sequence.follow(change.header, change.received)
	}
	switch change.verb {
	case verbBirth:
		h.nodes.learn(sender, change.device, change.born, store)
		h.backlog.explain(change.address)
	case verbDeath:
		h.nodes.forget(sender, change.device, store)
		h.backlog.refuse(change.address)
	default:
		sender.requests.wanted = sender.requests.wanted || change.isUnborn || sender.isRestored
	}
	sender.isRestored = false
	if change.hold != nil {
		h.backlog.add(change.hold, store)
	}
	if h.needsAttention(sender) {
		h.agenda.add(sender)
	}
	h.last.verb = verbOfHost
}

func (h *host) needsAttention(n *node) bool {
	isHolding := h.backlog.count > 0 && len(h.backlog.waiting[n.id])+len(h.backlog.ready[n.id]) > 0
	return n.requests.wanted || n.sequence.missing > 0 || isHolding
}

func (h *host) Next(now message.Time) (format.Task, bool) {
	for n := h.agenda.first(now); n != nil; n = h.agenda.first(now) {
		if task, ok := h.taskFor(n, now); ok {
			return task, true
		}
		h.agenda.done(n, h.needsAttention(n))
	}
	return format.Task{}, false
}

func (h *host) IsWaiting() bool { return len(h.agenda.waiting) > 0 }

func (h *host) taskFor(n *node, now message.Time) (format.Task, bool) {
	h.offered = h.backlog.next(n.id, now)
	if held := h.offered; held != nil {
		return format.Task{Held: &format.Message{Topic: held.topic, Payload: held.payload, Received: held.received, Held: true}}, true
	}
	if lost := n.sequence.takeLost(now); lost > 0 {
		// A birth may have been among them, and values that were sent only as they changed.
		n.requests.wanted = true
		return format.Task{Gap: &format.Gap{Device: n.id, Count: lost}}, true
	}
	if n.requests.take(now, len(h.backlog.waiting[n.id]) > 0) {
		return format.Task{Request: &format.Message{Topic: commandTopic(n.id), Payload: rebirthRequest(now)}}, true
	}
	return format.Task{}, false
}

func (h *host) Restore(stored map[string][]byte) {
	h.nodes.restore(stored)
	for sender := range h.backlog.restore(stored) {
		if from := h.nodes.device(sender); from != nil && from.isBorn {
			h.backlog.explain(sender)
		}
		waiting := h.nodes.node(sender.node)
		// Whether its route allows requests is known from the node's next message.
		waiting.requests.forbidden = true
		h.agenda.add(waiting)
	}
}
