package truth

import "github.com/weighbridge-io/weighbridge/bridge/message"

// MeterChannel is the channel of a meter's readings.
const MeterChannel = "energy"

// A meter's reading is a number of whole steps, plus 1 in one of the lowest base-4 digits, which
// are taken in turn. So each of those digits of a sum says how often one reading is in it.
const (
	markDigits = 14
	meterStep  = 1 << (2 * markDigits)
)

// MeterValue is the value of the reading with that index, for a meter that has counted that many steps.
func MeterValue(steps int64, index int) message.Decimal {
	return message.Decimal{Coef: steps*meterStep + 1<<(2*(index%markDigits))}
}

// TimesIn says how often the reading with that index is in a sum. That holds for up to three
// copies each of up to 14 neighbouring readings.
func TimesIn(sum message.Decimal, index int) int {
	return int(sum.Coef >> (2 * (index % markDigits)) & 3)
}

// Meter is the truth about a counter whose readings nothing acknowledges.
type Meter struct {
	// Readings rise from each to the next.
	Readings []Reading `json:"readings"`
	// OwnTime says that a reading counts at its Time. Otherwise it may count later, when it is received.
	OwnTime bool `json:"owntime,omitempty"`
	// Outages are the times in which the gateway was down, or the way to it was broken.
	Outages []Outage `json:"outages"`
}

// Reading is a value, with the time at which the meter gave it out.
type Reading struct {
	Time  message.Time    `json:"time"`
	Value message.Decimal `json:"value"`
}

// Outage is a stretch of time, with both ends included.
type Outage struct {
	From  message.Time `json:"from"`
	Until message.Time `json:"until"`
}
