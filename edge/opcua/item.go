package opcua

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// A status code's top bits are its quality, its high half its meaning, and two low bits mark a full queue.
	notGoodBits  = 0xC0000000
	meaningBits  = 0xFFFF0000
	overflowBits = 0x0480

	maxTextBytes = 1024
)

// item is a channel within one session.
type item struct {
	name string
	Channel
	monitored bool
	// since is the server's time at which monitoring began.
	since time.Time
	// trouble says why the config cannot work for this node. Bad quality is none.
	trouble string

	// notified is set once the server has sent the node's first value.
	notified bool
	// value is the last one, and given is the server's time at which it was last passed on.
	value value
	given time.Time
	// inSample is the number of the last sample that holds the item.
	inSample uint64
}

// value is a number or a text. It is missing if it is neither.
type value struct {
	number           message.Decimal
	text             string
	isNumber, isText bool
}

func (i *item) created(status ua.StatusCode, now time.Time) {
	i.monitored, i.since = status&notGoodBits == 0, now
	i.trouble = ""
	if !i.monitored {
		i.trouble = statusName(status)
	}
}

func statusName(status ua.StatusCode) string {
	if known, found := ua.StatusCodes[status&meaningBits]; found {
		return strings.TrimPrefix(known.Name, "Status")
	}
	return fmt.Sprintf("status 0x%08X", uint32(status))
}

// take makes a change the item's value. Any quality but good is a missing value.
func (i *item) take(data *ua.DataValue) {
	wasText := i.value.isText
	i.value, i.trouble = value{}, ""
	switch data.Status & meaningBits {
	case ua.StatusBadNodeIDUnknown, ua.StatusBadNotReadable, ua.StatusBadUserAccessDenied, ua.StatusBadAttributeIDInvalid:
		i.trouble = statusName(data.Status)
	}
	if data.Status&notGoodBits == 0 {
		var supported bool
		i.value, supported = convert(data.Value)
		if !supported {
			i.trouble = "not a single number, flag or text"
		}
	}
	switch {
	case i.value.isNumber && i.Scale != nil:
		i.value.number = i.value.number.Mul(*i.Scale)
	case wasText && !i.value.isNumber:
		// A label cannot be missing, so it becomes empty.
		i.value.isText = true
	}
	if i.value.isNumber && !i.Offset.IsZero() {
		i.value.number = i.value.number.Add(i.Offset)
	}
}

// convert gives a missing value for null, NaN and infinity.
func convert(variant *ua.Variant) (converted value, supported bool) {
	whole := func(number int64) value { return value{number: message.Decimal{Coef: number}, isNumber: true} }
	parsed := func(number message.Decimal, err error) value { return value{number: number, isNumber: err == nil} }
	text := func(text string) value {
		return value{text: strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "\uFFFD"), isText: true}
	}
	switch held := variant.Value().(type) {
	case nil:
		return value{}, true
	case bool:
		if held {
			return whole(1), true
		}
		return whole(0), true
	case int8, int16, int32:
		return whole(variant.Int()), true
	case uint8, uint16, uint32:
		return whole(int64(variant.Uint())), true
	case int64:
		return parsed(message.ParseDecimal(strconv.FormatInt(held, 10))), true
	case uint64:
		return parsed(message.ParseDecimal(strconv.FormatUint(held, 10))), true
	case float32:
		return parsed(message.DecimalFromFloat(float64(held), 32)), true
	case float64:
		return parsed(message.DecimalFromFloat(held, 64)), true
	case string:
		return text(held), true
	case *ua.LocalizedText:
		return text(held.Text), true
	case time.Time:
		return text(held.UTC().Format(time.RFC3339Nano)), true
	}
	return value{}, false
}
