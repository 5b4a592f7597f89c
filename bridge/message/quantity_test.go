package message_test

import (
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func TestQuantitiesAreReadAndConverted(t *testing.T) {
	for _, test := range []struct{ text, unit, want string }{
		{"50 g", "kg", "0.050"},
		{"9.9kg", "g", "9900"},
		{" 1.5\u00a0T ", "KG", "1500"},
		{"1e3 mg", "g", "1"},
		{"1 lb", "kg", "0.45359237"},
		{"10 kg", "lb", "22.04622622"},
		{"16 oz", "lbs", "1"},
		{"12.50", "lb", "12.50"},
		{"5 kg", "", "5"},
		{"5 kg", "pcs", "no conversion"},
		{"9,9 kg", "kg", "decimal point"},
		{"kg", "kg", "decimal point"},
		{"5 ton", "kg", "not a unit of weight"},
	} {
		var quantity message.Quantity
		if err := quantity.UnmarshalText([]byte(test.text)); err != nil {
			if !strings.Contains(err.Error(), test.want) {
				t.Errorf("%q: %v", test.text, err)
			}
			continue
		}
		got := "no conversion"
		if value, ok := quantity.In(test.unit); ok {
			got = value.String()
		}
		if got != test.want {
			t.Errorf("%q in %q is %s, want %s", test.text, test.unit, got, test.want)
		}
	}
}

func FuzzParseOrder(f *testing.F) {
	f.Add(`{"order":7,"target":"0.5 kg","unit":"lb","limits":{"under":485,"over":"1e3g"},"devices":["a"]}`)
	f.Fuzz(func(t *testing.T, data string) {
		order, err := message.ParseOrder([]byte(data))
		if err == nil && len(order.Devices) > message.MaxOrderDevices {
			t.Errorf("%d devices", len(order.Devices))
		}
	})
}
