package message

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

const (
	// MaxOrderBytes is the longest name of an order.
	MaxOrderBytes = 256
	// MaxOrderDevices is the most devices that one command may name.
	MaxOrderDevices = 256
)

// Order is the data of CommandStartOrder. CommandCompleteOrder uses only Order and Devices.
type Order struct {
	Order string `json:"order"`
	OrderTerms
	// Devices names the devices that get the command besides the one it is sent to.
	Devices []string `json:"devices,omitempty"`
}

// OrderTerms says what an order's packs should weigh.
type OrderTerms struct {
	// Target is the nominal weight of one pack.
	Target *Decimal `json:"target,omitempty"`
	// Limits replace those of the config while the order runs.
	Limits *Limits `json:"limits,omitempty"`
	// Unit is that of Target and Limits. If empty, it is the one that the scale shows.
	Unit string `json:"unit,omitempty"`
}

// Limits sorts weighings into under, in and over. A weight equal to a limit is in.
type Limits struct {
	Under *Decimal `json:"under,omitempty"`
	Over  *Decimal `json:"over,omitempty"`
}

// Validate checks an order that is about to start.
func (o *Order) Validate() error {
	limits := cmp.Or(o.Limits, &Limits{})
	switch {
	case o.Order == "":
		return errors.New(`START_ORDER needs data such as {"order":"A-17"}`)
	case len(o.Order) > MaxOrderBytes:
		return fmt.Errorf("the order's name is longer than %d bytes", MaxOrderBytes)
	case o.Target != nil && o.Target.Sign() <= 0:
		return errors.New("target: must be above 0")
	case limits.Under != nil && limits.Over != nil && limits.Under.Cmp(*limits.Over) > 0:
		return fmt.Errorf("limits: over must be at least under (%s)", limits.Under)
	}
	return nil
}

// ParseOrder reads the data of CommandStartOrder or CommandCompleteOrder, which may be empty. The
// order may be a number, and a weight may be a text with its own unit, such as "0.5 kg".
func ParseOrder(data json.RawMessage) (Order, error) {
	var sent struct {
		Order   json.RawMessage
		Target  *jsonQuantity
		Limits  *struct{ Under, Over *jsonQuantity }
		Unit    string
		Devices []string
	}
	if len(data) > 0 {
		if err := json.Unmarshal(data, &sent); err != nil {
			return Order{}, explainOrderError(err)
		}
	}
	name, err := textOrNumber(sent.Order)
	if err != nil {
		return Order{}, errors.New("order: must be a text or a number")
	}
	if len(sent.Devices) > MaxOrderDevices || slices.Contains(sent.Devices, "") {
		return Order{}, fmt.Errorf("devices: must list at most %d ids, none of them empty", MaxOrderDevices)
	}

	order := Order{Order: name, Devices: sent.Devices, OrderTerms: OrderTerms{Unit: sent.Unit}}
	order.Target, err = order.take(sent.Target)
	if err != nil || sent.Limits == nil {
		return order, err
	}
	under, underErr := order.take(sent.Limits.Under)
	over, overErr := order.take(sent.Limits.Over)
	if under == nil && over == nil {
		return order, cmp.Or(underErr, overErr, errors.New("limits: needs under, over or both"))
	}
	order.Limits = &Limits{Under: under, Over: over}
	return order, cmp.Or(underErr, overErr)
}

// take converts a weight to the terms' unit. Terms with no unit get that of the weight.
func (t *OrderTerms) take(weight *jsonQuantity) (*Decimal, error) {
	if weight == nil {
		return nil, nil //nolint:nilnil // A weight that was not sent is no error.
	}
	t.Unit = cmp.Or(t.Unit, weight.Unit)
	value, ok := Quantity(*weight).In(t.Unit)
	if !ok {
		return nil, fmt.Errorf("%s cannot be converted to %.20q", Quantity(*weight), t.Unit)
	}
	return &value, nil
}

func explainOrderError(err error) error {
	const example = `{"order":"A-17","target":500,"unit":"g","limits":{"under":485,"over":520}}`
	if wrongType, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		return fmt.Errorf("%s: cannot be a JSON %s; write it as in %s", cmp.Or(wrongType.Field, "data"), wrongType.Value, example)
	}
	return fmt.Errorf("%w; write the order as in %s", err, example)
}

// jsonQuantity is a Quantity that may also be a JSON number.
type jsonQuantity Quantity

func (q *jsonQuantity) UnmarshalJSON(raw []byte) error {
	text, err := textOrNumber(raw)
	if err != nil {
		text = string(raw)
	}
	return (*Quantity)(q).UnmarshalText([]byte(text))
}

// textOrNumber gives a JSON string's text, or a number's digits. It gives "" for nothing or null.
func textOrNumber(raw json.RawMessage) (string, error) {
	var text string
	if len(raw) == 0 || json.Unmarshal(raw, &text) == nil {
		return text, nil
	}
	var number json.Number
	err := json.Unmarshal(raw, &number)
	return number.String(), err
}
