package mqttsim

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
)

// Config describes a plant. The zero value of a field means its default. In Username, Password and
// Topic, {id} stands for the device's id.
type Config struct {
	// Addr is the broker's host:port.
	Addr string
	TLS  *tls.Config
	// WebSocket carries MQTT over WebSocket, on the path /mqtt.
	WebSocket bool
	// BehindBroker says that Addr is not the agent, so that the agent sees no device's packet ids.
	BehindBroker       bool
	Username, Password string
	Version            Version
	QoS                QoS
	// InFlight is how many messages a device leaves unacknowledged, by default 32. An MQTT 5 broker
	// can ask for fewer.
	InFlight int
	// KeepAlive is 30 s by default. A device reconnects after hearing nothing for 1.5 times that.
	KeepAlive time.Duration

	// Scales and Sensors are the numbers of devices. Their ids are Prefix, then scale-1, sensor-1 and so on.
	Scales, Sensors int
	Prefix          string
	// Model makes each scale, by default physics.Platform.
	Model func(seed uint64) physics.Scale
	Seed  uint64

	// Rate is samples a second for each device: by default 100, and at most 1,000. A device that is
	// held up keeps its samples, and catches up.
	Rate     float64
	Shape    Shape
	Firmware Firmware
	// Encode, if set, appends a sample's payload to out in place of the shape's. Devices call it concurrently.
	Encode func(out []byte, reading Reading) []byte
	// Topic is where samples go, by default the shape's own.
	Topic string

	// Duration is how much time is played. Zero plays until Finish, or until the context ends.
	Duration time.Duration
	// Fast sends as quickly as the broker acknowledges, while the samples' times still follow Rate.
	// It needs a Duration.
	Fast bool
	// Start is the time of the first sample. By default it is now, or with Fast so long ago that
	// the last sample is in the past.
	Start time.Time
	// Window is the length of the truth's windows, by default a minute.
	Window time.Duration
}

// Version is the MQTT version that devices speak.
type Version string

// The versions. V311 is the default; in a Mixed plant every second device speaks MQTT 5.
const (
	V311  Version = "3.1.1"
	V5    Version = "5"
	Mixed Version = "mixed"
)

// QoS is the quality of service of samples.
type QoS string

// The qualities of service. QoS1 is the default.
const (
	QoS0 QoS = "0"
	QoS1 QoS = "1"
	QoS2 QoS = "2"
)

func (q QoS) level() byte { return q[0] - '0' }

const (
	maxRate     = 1000 // samples carry milliseconds
	maxInFlight = 30000
)

func (c Config) withDefaults() Config {
	c.Version = cmp.Or(c.Version, V311)
	c.QoS = cmp.Or(c.QoS, QoS1)
	c.Shape = cmp.Or(c.Shape, Plain)
	c.InFlight, c.Rate = cmp.Or(c.InFlight, 32), cmp.Or(c.Rate, 100)
	c.KeepAlive, c.Window = cmp.Or(c.KeepAlive, 30*time.Second), cmp.Or(c.Window, time.Minute)
	c.Topic = cmp.Or(c.Topic, c.Shape.topic())
	if c.Firmware.ConstantID || c.Firmware.Sleeps {
		c.InFlight = 1
	}
	if c.Model == nil {
		c.Model = physics.Platform
	}
	return c
}

func (c Config) validate() error {
	return errors.Join(
		oneOf("version", c.Version, V311, V5, Mixed),
		oneOf("qos", c.QoS, QoS0, QoS1, QoS2),
		oneOf("shape", c.Shape, Plain, Wide, Vendor, Forward, CBOR),
		oneOf("clock", c.Firmware.Clock, "", Coarse, Stopped, Unset, Uptime, NoClock),
		oneOf("seq", c.Firmware.Seq, "", Wraps, Restarts, NoSeq),
		demand(c.Firmware.isSound() || (c.Shape == Plain && c.Scales == 0), "firmware: only sensors of the plain shape can have its habits"),
		demand(c.Addr != "", "addr: the broker's host:port is missing"),
		demand(c.Scales >= 0 && c.Sensors >= 0 && c.Scales+c.Sensors > 0, "scales, sensors: the plant needs at least one device"),
		demand(c.Rate > 0 && c.Rate <= maxRate, "rate: must be above 0 and at most 1000"),
		demand(c.InFlight > 0 && c.InFlight <= maxInFlight, "in-flight: must be from 1 to 30000"),
		demand(c.KeepAlive >= time.Second && c.KeepAlive <= time.Hour, "keep-alive: must be from 1s to 1h"),
		demand(c.Window > 0, "window: must be positive"),
		demand(c.Duration >= 0, "duration: must not be negative"),
		demand(!c.Fast || c.Duration > 0, "fast: needs a duration"))
}

func oneOf[Choice ~string](name string, value Choice, choices ...Choice) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("%s: %q is not one of %v", name, value, choices)
}

func demand(holds bool, complaint string) error {
	if holds {
		return nil
	}
	return errors.New(complaint)
}

func withID(pattern, id string) string { return strings.ReplaceAll(pattern, "{id}", id) }
