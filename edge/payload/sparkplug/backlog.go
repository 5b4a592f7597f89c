package sparkplug

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
)

// Limits on the data that waits for a birth. What is past them is invalid, and so is kept whole.
const (
	MaxHeldMessages = 10_000
	MaxHeldBytes    = 2 << 20
	MaxHeldTime     = 10 * time.Minute
)

// A held message is stored under heldKey and its number in 16 hex digits, as its time of receipt
// in 8 bytes, its topic, a NUL and its payload.
const heldKey = "sparkplug/held/"

// heldMessage is data that waits for a birth, or a birth that waits for the data before it.
type heldMessage struct {
	address
	number   uint64
	topic    string
	payload  []byte
	received message.Time
	// refusal says why it will never be read.
	refusal string
}

func newHeldMessage(in *format.Message, from address) *heldMessage {
	return &heldMessage{address: from, topic: in.Topic, payload: bytes.Clone(in.Payload), received: in.Received}
}

func (m *heldMessage) key() string { return fmt.Sprintf("%s%016x", heldKey, m.number) }

func (m *heldMessage) size() int { return len(m.topic) + len(m.payload) }

// backlog has the held messages, and keeps the store in step.
type backlog struct {
	// waiting has each node's that wait for a birth, and ready the others, in the order of their arrival.
	waiting, ready map[string][]*heldMessage
	count, bytes   int
	lastNumber     uint64
}

func (b *backlog) hasRoom(in *format.Message) bool {
	return b.count < MaxHeldMessages && b.bytes+len(in.Topic)+len(in.Payload) <= MaxHeldBytes
}

// has reports whether any message of that device is held.
func (b *backlog) has(from address) bool {
	isIts := func(held *heldMessage) bool { return held.device == from.device }
	return slices.ContainsFunc(b.waiting[from.node], isIts) || slices.ContainsFunc(b.ready[from.node], isIts)
}

func (b *backlog) hasCopy(in *format.Message, from address) bool {
	return slices.ContainsFunc(b.waiting[from.node], func(held *heldMessage) bool {
		return held.topic == in.Topic && bytes.Equal(held.payload, in.Payload)
	})
}

func (b *backlog) add(held *heldMessage, store format.Store) {
	held.number = b.lastNumber + 1
	b.insert(held)
	store.Put(held.key(), slices.Concat(binary.BigEndian.AppendUint64(nil, uint64(held.received)), []byte(held.topic), []byte{0}, held.payload))
}

func (b *backlog) insert(held *heldMessage) {
	if b.waiting == nil {
		b.waiting, b.ready = map[string][]*heldMessage{}, map[string][]*heldMessage{}
	}
	queue := b.waiting
	if held.verb == verbBirth {
		queue = b.ready
	}
	queue[held.node] = append(queue[held.node], held)
	b.lastNumber = held.number
	b.count++
	b.bytes += held.size()
}

// explain readies the messages of a device that has been born.
func (b *backlog) explain(born address) {
	b.makeReady(born.node, "", func(held *heldMessage) bool { return held.device == born.device })
}

// refuse gives up the messages of a device or a whole node that has died, as its next birth may use other aliases.
func (b *backlog) refuse(dead address) {
	b.makeReady(dead.node, "its sender went offline before a birth explained its metrics", func(held *heldMessage) bool {
		return dead.isOfNode() || held.device == dead.device
	})
}

func (b *backlog) makeReady(node, refusal string, applies func(*heldMessage) bool) {
	if len(b.waiting[node]) == 0 {
		return
	}
	var rest []*heldMessage
	for _, held := range b.waiting[node] {
		if applies(held) {
			held.refusal = refusal
			b.ready[node] = append(b.ready[node], held)
		} else {
			rest = append(rest, held)
		}
	}
	setQueue(b.waiting, node, rest)
}

func setQueue(queues map[string][]*heldMessage, node string, queue []*heldMessage) {
	if len(queue) == 0 {
		delete(queues, node)
	} else {
		queues[node] = queue
	}
}

// next gives a node's first message that is ready or has waited too long, or nil.
func (b *backlog) next(node string, now message.Time) *heldMessage {
	if waiting := b.waiting[node]; len(b.ready[node]) == 0 && len(waiting) > 0 && now.Sub(waiting[0].received).Abs() > MaxHeldTime {
		waiting[0].refusal = fmt.Sprintf("no birth explained its metrics within %v: let the node hear rebirth requests on %s, or restart it", MaxHeldTime, commandTopic(node))
		b.ready[node] = []*heldMessage{waiting[0]}
		waiting[0] = nil
		setQueue(b.waiting, node, waiting[1:])
	}
	if ready := b.ready[node]; len(ready) > 0 {
		return ready[0]
	}
	return nil
}

// release drops the message that next gave.
func (b *backlog) release(held *heldMessage, store format.Store) {
	setQueue(b.ready, held.node, b.ready[held.node][1:])
	b.count--
	b.bytes -= held.size()
	store.Delete(held.key())
}

// restore gives the senders of the messages that were held.
func (b *backlog) restore(stored map[string][]byte) map[address]bool {
	senders := map[address]bool{}
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		digits, isHeld := strings.CutPrefix(key, heldKey)
		number, err := strconv.ParseUint(digits, 16, 64)
		value := stored[key]
		if !isHeld || err != nil || len(value) < 8 {
			continue
		}
		topic, payload, _ := bytes.Cut(value[8:], []byte{0})
		held := &heldMessage{number: number, topic: string(topic), payload: payload, received: message.Time(binary.BigEndian.Uint64(value))}
		held.address, _ = parseTopic(held.topic) // It was read before it was stored.
		b.insert(held)
		senders[held.address] = true
	}
	return senders
}
