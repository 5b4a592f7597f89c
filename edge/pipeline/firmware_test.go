package pipeline_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

var firmwares = flag.Int("firmwares", 100, "how many made-up devices to play")

// firmware is a made-up device, and the way by which its messages reach the gateway.
type firmware struct {
	Clock, Seq, IDs, Sleeps, Path string
	QoS                           byte
	Window                        int
	// Steady is set for a value that never changes, and SetsDup if resends are marked.
	Steady, SetsDup bool
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func randomFirmware(random *rand.Rand) firmware {
	return firmware{
		Clock:   pick(random, "right", "right", "coarse", "coarse in ms", "stopped", "unset", "uptime", "none"),
		Seq:     pick(random, "none", "counts", "wraps", "restarts"),
		IDs:     pick(random, "advance", "advance", "constant", "restart"),
		Sleeps:  pick(random, "never", "never", "with a goodbye", "without a goodbye"),
		Path:    pick(random, "listener", "listener", "Mosquitto", "RabbitMQ"),
		QoS:     pick[byte](random, 1, 1, 1, 2),
		Window:  pick(random, 1, 8, 32, 256),
		Steady:  random.IntN(3) > 0,
		SetsDup: random.IntN(4) > 0,
	}
}

// flight is one copy of a message on its way to the gateway.
type flight struct {
	n       int
	payload string
	id      uint16
	sent    bool
	// relayedCopy is set for a device's own resend, which its broker has taken for a new message.
	relayedCopy bool
}

// trial plays one firmware under faults, and checks the verdict on every message.
type trial struct {
	*rig
	firmware
	random *rand.Rand

	made, sinceWake int
	lastID          uint16
	unacknowledged  []flight
	// taken has the messages that the gateway has now, and synced those that survive a crash.
	taken, synced map[int]bool
	// skipped counts the resends that were recognised.
	skipped int
}

func (t *trial) payload() string {
	ms, fields := int64(t.now.Wall)/1e6, ""
	switch t.Clock {
	case "right":
		fields = fmt.Sprintf(`"ts":%d,`, ms)
	case "coarse":
		fields = fmt.Sprintf(`"ts":%d,`, ms/1000)
	case "coarse in ms":
		fields = fmt.Sprintf(`"ts":%d,`, ms/1000*1000)
	case "stopped":
		fields = fmt.Sprintf(`"ts":%d,`, int64(epoch-86_400_123))
	case "unset":
		fields = `"ts":"1970-01-01T00:00:02.000Z",`
	case "uptime":
		fields = fmt.Sprintf(`"ts":"1970-01-01T00:%02d:%02d.001Z",`, t.sinceWake/60, t.sinceWake%60)
	}
	if seq, has := map[string]int{"counts": t.made, "wraps": t.made % 16, "restarts": t.sinceWake}[t.Seq]; has {
		fields += fmt.Sprintf(`"seq":%d,`, seq)
	}
	if t.Steady {
		return "{" + fields + `"value":1}`
	}
	return fmt.Sprintf(`{%s"value":%d}`, fields, t.made)
}

func (t *trial) isRelayed() bool { return t.Path != "listener" }

func (t *trial) nextID() uint16 {
	if t.IDs != "constant" || t.isRelayed() {
		t.lastID++
	}
	return max(t.lastID, 1)
}

func (t *trial) window() int {
	if t.IDs == "constant" && !t.isRelayed() {
		return 1
	}
	return t.Window
}

func (t *trial) makeMessage() {
	made := flight{n: t.made, payload: t.payload(), id: t.nextID()}
	t.unacknowledged = append(t.unacknowledged, made)
	if t.isRelayed() && t.QoS == 1 && t.made > 5 && t.random.IntN(20) == 0 {
		made.id, made.relayedCopy = t.nextID(), true
		t.unacknowledged = append(t.unacknowledged, made)
	}
	t.made++
	t.sinceWake++
}

// isProvable says which resends the gateway must know. Either proof takes a few messages to earn.
func (t *trial) isProvable(copied flight, isAgain bool) bool {
	idsAdvance := t.IDs == "advance" || (t.IDs == "restart" && t.Sleeps == "never")
	timeIsUnique := t.Clock == "right"
	switch {
	case len(t.taken) < 5:
		return false
	case t.Path == "listener":
		return timeIsUnique || (t.SetsDup && idsAdvance)
	case copied.relayedCopy && !isAgain:
		return timeIsUnique
	}
	return !copied.relayedCopy
}

func (t *trial) transmit(next *flight) {
	isAgain := next.sent
	next.sent = true
	publish := mqtt.Publish{Topic: "devices/a/raw", Payload: []byte(next.payload), QoS: 1, PacketID: next.id, Relayed: t.isRelayed()}
	publish.Dup = isAgain && (t.SetsDup || t.isRelayed())
	if t.Path == "RabbitMQ" {
		// Its packet ids prove nothing, so the subscriber marks only what it knows to be stored.
		publish.Redelivered = isAgain && t.taken[next.n]
		publish.Dup = publish.Redelivered
	}
	if !t.isRelayed() {
		publish.QoS = t.QoS
	}
	if publish.QoS == 2 && t.taken[next.n] {
		return // The listener knows it by its stored packet id.
	}
	mustSkip := t.taken[next.n] && t.isProvable(*next, isAgain)
	before := t.Status().Resends
	t.publish(publish)
	skipped := t.Status().Resends > before
	if skipped && !t.taken[next.n] {
		t.Fatalf("%+v: the new message %+v was dropped", t.firmware, *next)
	}
	if mustSkip && !skipped {
		t.Fatalf("%+v: the resend %+v counted again", t.firmware, *next)
	}
	if skipped {
		t.skipped++
	}
	t.taken[next.n] = true
}

func (t *trial) sync() {
	t.commit()
	for n := range t.taken {
		t.synced[n] = true
	}
}

const (
	// spared is how many messages come before the first fault.
	spared = 8
	// messageInterval puts every eighth message on a whole second.
	messageInterval = 125 * time.Millisecond
)

// round sends up to a window of messages. Then they are acknowledged, or the link or the gateway fails.
func (t *trial) round() {
	for i := range t.unacknowledged {
		t.transmit(&t.unacknowledged[i])
	}
	for range 1 + t.random.IntN(min(t.window(), 40)) {
		if len(t.unacknowledged) >= t.window() {
			break
		}
		first := len(t.unacknowledged)
		t.now.Wall = t.now.Wall.Add(messageInterval)
		t.now.Mono += messageInterval
		t.makeMessage()
		for i := first; i < len(t.unacknowledged); i++ {
			t.transmit(&t.unacknowledged[i])
		}
	}
	switch fate := t.random.IntN(12); {
	case t.made < spared || fate > 2:
		t.sync()
		t.unacknowledged = nil
		t.sleep()
	case fate == 0:
		t.sync()
		t.reconnect(false)
		t.renumber()
	default:
		if fate == 1 {
			t.sync()
		}
		t.crash()
		for n := range t.taken {
			if !t.synced[n] {
				delete(t.taken, n)
			}
		}
		t.renumber()
	}
}

func (t *trial) renumber() {
	if t.Path != "RabbitMQ" {
		return
	}
	t.lastID = 0
	for i := range t.unacknowledged {
		t.unacknowledged[i].id = t.nextID()
	}
}

func (t *trial) sleep() {
	if t.Sleeps == "never" {
		return
	}
	t.sinceWake = 0
	if !t.isRelayed() {
		t.reconnect(t.Sleeps == "with a goodbye")
		if t.IDs == "restart" {
			t.lastID = 0
		}
	}
	t.sync()
}

func TestNoDistinctMessageIsDroppedAndEachProvableResendCountsOnce(t *testing.T) {
	var paths []string
	for seed := range uint64(*firmwares) {
		random := rand.New(rand.NewPCG(seed, 10))
		played := trial{firmware: randomFirmware(random), random: random, taken: map[int]bool{}, synced: map[int]bool{}}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			played.rig = newRig(t)
			for range 30 {
				played.round()
			}
		})
		if played.skipped > 0 && !slices.Contains(paths, played.Path) {
			paths = append(paths, played.Path)
		}
	}
	if len(paths) < 3 {
		t.Errorf("resends were recognised only through %v", paths)
	}
}
