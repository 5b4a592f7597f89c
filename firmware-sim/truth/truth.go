// Package truth records what simulated devices really did, for comparison with what arrived.
package truth

import (
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
)

// Plant is the truth about each device, by id.
type Plant map[string]Device

// Device is what one device did.
type Device struct {
	// Sent counts each sample once, however often it was resent. Acked counts those acknowledged;
	// at QoS 0, those written to the socket.
	Sent  uint64 `json:"sent"`
	Acked uint64 `json:"acked"`
	// Forwarded says that the samples are meant to be passed on, not reduced. Their seq counts from 1.
	Forwarded bool `json:"forwarded,omitempty"`
	// Serial says that nothing acknowledges its samples, so it has no Windows, and loads may pass unseen.
	Serial bool `json:"serial,omitempty"`
	// OnlyTotals says that its samples may count in other Windows than their own, as its clock is poor.
	OnlyTotals bool `json:"onlytotals,omitempty"`
	// MayRepeat counts its resends that nothing proves to be such.
	MayRepeat uint64 `json:"mayrepeat,omitempty"`
	// Topic is where the samples were published.
	Topic    string    `json:"topic,omitempty"`
	Windows  []Window  `json:"windows"`
	Weighing *Weighing `json:"weighing,omitempty"`
	// Meter takes the place of Windows for a meter that nothing acknowledges.
	Meter *Meter `json:"meter,omitempty"`
	// Commands has one entry for each time that the device ran or refused a command.
	Commands []Command `json:"commands,omitempty"`
}

// Window is one minute, or whichever window length was asked for, with its tallies by channel.
type Window struct {
	Start message.Time     `json:"start"`
	Sent  map[string]Tally `json:"sent"`
	Acked map[string]Tally `json:"acked"`
}

// Weighing is the truth about a scale's loads.
type Weighing struct {
	// Start is the time from which the loads' own times count.
	Start message.Time `json:"start"`
	// Loads were played to their end, and acknowledged.
	Loads []physics.Load `json:"loads"`
	// Open says that a weighing after the last of Loads proves nothing: a load was under way at the
	// end, or the scale was tared or zeroed.
	Open bool `json:"open"`
	// Tolerance is how far a stable reading can be from a load's weight.
	Tolerance message.Decimal `json:"tolerance"`
}

// Command is one command that a device received.
type Command struct {
	ID         string         `json:"id"`
	Type       message.Type   `json:"type"`
	Received   message.Time   `json:"received"`
	ExpiryTime message.Time   `json:"expirytime,omitempty"`
	Status     message.Status `json:"status"`
}

// Tally sums up values exactly.
type Tally struct {
	Count uint64          `json:"count"`
	Sum   message.Decimal `json:"sum"`
	Min   message.Decimal `json:"min"`
	Max   message.Decimal `json:"max"`
}

// Add counts one value.
func (t *Tally) Add(value message.Decimal) {
	t.Merge(Tally{Count: 1, Sum: value, Min: value, Max: value})
}

// Merge counts all that other does.
func (t *Tally) Merge(other Tally) {
	if other.Count == 0 {
		return
	}
	if t.Count == 0 || other.Min.Cmp(t.Min) < 0 {
		t.Min = other.Min
	}
	if t.Count == 0 || other.Max.Cmp(t.Max) > 0 {
		t.Max = other.Max
	}
	t.Count += other.Count
	t.Sum = t.Sum.Add(other.Sum)
}

// Equal compares by value: 1.0 equals 1.
func (t Tally) Equal(other Tally) bool {
	return t.Count == other.Count && t.Sum.Cmp(other.Sum) == 0 && t.Min.Cmp(other.Min) == 0 && t.Max.Cmp(other.Max) == 0
}

func (t Tally) String() string {
	return fmt.Sprintf("count %d, sum %v, min %v, max %v", t.Count, t.Sum, t.Min, t.Max)
}
