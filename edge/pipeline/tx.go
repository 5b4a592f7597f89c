package pipeline

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
)

// maxOpenBatch bounds the messages that wait in memory for a commit. Each class of input stops at
// its own fraction of it, so that a flood of one cannot stall the others.
const maxOpenBatch = 4 << 20

// Tx is the pipeline's state as seen under its lock. What one Update changes through it reaches
// the disk together or not at all.
type Tx struct {
	gateway  message.Gateway
	buffer   *buffer.Buffer
	observer Observer
	uplinkUp func() bool
	problem  *logonce.Log
	plan     Plan
	onReply  func(*Tx, string, message.CommandResult) bool

	now message.Instant
	// eventDelay is how long an event made by the current input may wait for its commit.
	eventDelay time.Duration

	// ticket names the commit that batch will become.
	ticket             mqtt.Ticket
	batch              *buffer.Batch
	commitDue, tickDue time.Duration
	// liveSince is when the oldest live value in batch was made, or never.
	liveSince time.Duration

	lineage lineage
	devices map[string]*device
	// self stands for the gateway in messages that are about no device.
	self           *device
	changedDevices []*device
	// drifting devices have changes that can wait until driftDue, whatever is committed before.
	drifting  []*device
	driftDue  time.Duration
	forgotten []string
	lastSweep time.Duration
	// users has the devices that last used each connection.
	users map[uint64][]*device
	// held has the connections whose next publish is waiting for room.
	held map[uint64]bool
	// hasDrops is set while some device has drops that are not yet reported.
	hasDrops       bool
	nextDropReport time.Duration

	values        map[string][]byte
	changedValues map[string]struct{}

	mint     mint
	counters Counters
	scratch  []byte
}

func newTx(options Options, problem *logonce.Log) Tx {
	return Tx{
		gateway:       options.Gateway,
		buffer:        options.Buffer,
		observer:      options.Observer,
		uplinkUp:      options.UplinkUp,
		problem:       problem,
		plan:          options.Plan,
		ticket:        1,
		batch:         new(buffer.Batch),
		commitDue:     never,
		tickDue:       never,
		liveSince:     never,
		driftDue:      never,
		lastSweep:     -sweepInterval,
		devices:       map[string]*device{},
		users:         map[uint64][]*device{},
		held:          map[uint64]bool{},
		values:        map[string][]byte{},
		changedValues: map[string]struct{}{},
		mint:          newMint(options.Gateway),
	}
}

// Now is the time of this Update.
func (tx *Tx) Now() message.Instant { return tx.now }

// HasRoom reports whether input of that class can be stored now.
func (tx *Tx) HasRoom(class buffer.Class) bool {
	limit := maxOpenBatch / 4
	switch class {
	case buffer.ClassReserve:
		limit = maxOpenBatch
	case buffer.ClassSamples:
		limit = maxOpenBatch * 3 / 4
	default:
	}
	return tx.batch.Size() < limit && tx.buffer.HasRoom(class)
}

func (tx *Tx) commitWithin(delay time.Duration) { tx.commitDue = min(tx.commitDue, tx.now.Mono+delay) }

func (tx *Tx) nextWork() time.Duration { return min(tx.commitDue, tx.tickDue) }

// randomName gives 80 random bits as 16 letters and digits.
func randomName() string { return strings.ToLower(rand.Text()[:16]) }
