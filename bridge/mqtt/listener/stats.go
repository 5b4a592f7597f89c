package listener

import (
	"errors"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
)

// Levels are the listener's gauges, and its counts of what went well.
type Levels struct {
	Connections int `json:"connections"`
	// Stalled is how many connections wait for room in the buffer.
	Stalled       int `json:"stalled"`
	Sessions      int `json:"sessions"`
	Subscriptions int `json:"subscriptions"`
	Retained      int `json:"retained"`
	RetainedBytes int `json:"retainedbytes"`
	QueuedBytes   int `json:"queuedbytes"`

	// Accepted counts connections that logged in.
	Accepted uint64 `json:"accepted"`
	// Received counts publishes that were taken, and Delivered those sent to subscribers.
	Received  uint64 `json:"received"`
	Delivered uint64 `json:"delivered"`
}

// Stats is a snapshot of the listener.
type Stats struct {
	Levels
	// Closed counts, by reason, the connections that we refused or ended.
	Closed map[string]uint64 `json:"closed"`
	// Dropped counts, by reason, what was refused, or not kept for a subscriber.
	Dropped  map[string]uint64 `json:"dropped"`
	Problems []message.Problem `json:"problems"`
}

// fault is a reason to end a connection or to drop something.
type fault uint8

const (
	faultMalformed fault = iota
	faultTooLarge
	faultLogin
	faultTLS
	faultOrigin
	faultWebSocket
	faultConnections
	faultConnectTimeout
	faultKeepAlive
	faultTakeover
	faultSlowPacket
	faultLateCommand
	// Faults from here on drop something, and may leave the connection open.
	faultPublishDenied
	faultSubscribeDenied
	faultQueueFull
	faultRetainedFull
	faultSessionsFull
	faultExpired
	faultTooLargeToDeliver
	faultWillStalled
	faultLiveBacklog
	faultEventBacklog
	faultUnfitID
	faultDamagedRecord
	faultCount
)

// faults gives each its name. One with a text is also logged, and shown as a problem for a while.
var faults = [faultCount]struct{ name, text, nextStep string }{
	faultMalformed:   {"protocol_error", "An MQTT client broke the protocol", "Check that it speaks MQTT 3.1, 3.1.1 or 5, and uses TLS only on the TLS address."},
	faultTooLarge:    {"packet_too_large", "An MQTT packet is too large", "Make the client send less at once, or raise mqtt.limits.packet_size or the client's own limit."},
	faultLogin:       {"login_refused", "An MQTT client could not log in", "Check its user name and password. Add users with `weighbridge passwd`, then reload."},
	faultTLS:         {"tls_failed", "An MQTT client's TLS handshake failed", "Check both sides' certificates, authorities and clocks."},
	faultOrigin:      {"origin_refused", "A web page may not connect to MQTT", "If it is one of yours, add its origin to mqtt.websocket.origins, then reload."},
	faultWebSocket:   {"not_websocket", "A client on the WebSocket address did not open a WebSocket", "Give it ws://HOST:PORT/mqtt, or wss:// if mqtt.websocket.tls is on."},
	faultConnections: {"too_many_connections", "An MQTT connection was refused, as there are too many", "Raise mqtt.limits.connections and the limit on open files."},
	faultSlowPacket:  {"slow_packet", "An MQTT client held up others with a large packet", "Check its network link, or make it send less at once."},

	faultConnectTimeout: {name: "connect_timeout"},
	faultKeepAlive:      {name: "keep_alive"},
	faultTakeover:       {name: "taken_over"},
	faultLateCommand:    {name: "command_not_taken"},

	faultPublishDenied:   {"publish_denied", "An MQTT client may not publish where it tried to", "Grant the topic in mqtt.rights. Only the agent publishes to devices/+/cmd and to $ topics."},
	faultSubscribeDenied: {"subscribe_denied", "An MQTT subscription was refused", "Grant the topic in mqtt.rights."},
	faultQueueFull:       {"queue_full", "A local MQTT subscriber is missing messages", "Check that it is connected and keeps up, or raise mqtt.limits.queued_messages and queued_size."},
	faultRetainedFull:    {"retained_full", "A message was taken but could not be retained", "Clear old retained messages, or raise mqtt.limits.retained_size."},
	faultSessionsFull:    {"sessions_full", "There is no room for more MQTT session state", "Give clients fixed ids or clean sessions, or raise mqtt.limits.sessions_size."},
	faultDamagedRecord:   {"damaged_record", "A stored MQTT session or retained message could not be read", "Check the gateway's disk."},

	faultExpired:           {name: "expired"},
	faultTooLargeToDeliver: {name: "too_large_for_subscriber"},
	faultWillStalled:       {name: "will_without_room"},
	faultLiveBacklog:       {name: "live_backlog"},
	faultEventBacklog:      {name: "event_backlog"},
	faultUnfitID:           {name: "id_unfit_for_topic"},
}

// problemLifetime is how long a fault is shown after it last happened.
const problemLifetime = 5 * time.Minute

// faultLog is what the loop shares with Stats.
type faultLog struct {
	log *logonce.Log

	mu     sync.Mutex
	levels Levels
	counts [faultCount]uint64
	// recent holds an example of each fault that is being shown.
	recent [faultCount]struct {
		detail string
		at     time.Duration
	}
}

// record counts a fault. It calls describe at most once a second, so that a flood stays cheap.
func (l *faultLog) record(f fault, now time.Duration, describe func() string) {
	l.mu.Lock()
	l.counts[f]++
	var detail string
	recent := &l.recent[f]
	isStale := recent.detail == "" || now-recent.at > time.Second
	if faults[f].text != "" && isStale {
		detail = describe()
		recent.detail, recent.at = detail, now
	}
	l.mu.Unlock()
	if detail != "" {
		l.log.Fail(faults[f].name, faults[f].text, errors.New(detail))
	}
}

// expire ends the problems that have not come back, and returns when to look again.
func (l *faultLog) expire(now time.Duration) time.Duration {
	next := never
	for f := range faultCount {
		switch recent := &l.recent[f]; {
		case recent.detail == "":
		case now < recent.at+problemLifetime:
			next = min(next, recent.at+problemLifetime)
		default:
			l.mu.Lock()
			recent.detail = ""
			l.mu.Unlock()
			l.log.Clear(faults[f].name, "No longer happening: "+faults[f].text)
		}
	}
	return next
}

func (l *faultLog) setLevels(levels Levels) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.levels = levels
}

func (l *faultLog) snapshot() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := Stats{Levels: l.levels, Closed: map[string]uint64{}, Dropped: map[string]uint64{}}
	for f := range faultCount {
		about, counts := faults[f], stats.Closed
		if f >= faultPublishDenied {
			counts = stats.Dropped
		}
		counts[about.name] = l.counts[f]
		if detail := l.recent[f].detail; detail != "" {
			stats.Problems = append(stats.Problems, message.Problem{
				Code: "mqtt_" + about.name, Text: about.text + ": " + detail + ".", NextStep: about.nextStep,
			})
		}
	}
	return stats
}
