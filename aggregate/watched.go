package aggregate

import (
	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// watchRule reports the changes of the fields in Settings.States.
type watchRule struct {
	ruleDefaults
	fields []watchedField
}

// watchedField is the last value of one field.
type watchedField struct {
	name  string
	known bool
	time  message.Time
	// text is the value as it is reported. isNumber is set if it came from a channel.
	text     string
	number   message.Decimal
	isNumber bool
}

func (r *watchRule) configure(settings *Settings) {
	r.fields = carryOver(settings.States, r.fields,
		func(name string, field watchedField) bool { return field.name == name },
		func(name string) watchedField { return watchedField{name: name} })
}

func (r *watchRule) add(s *message.Sample, c *call) {
	for i := range r.fields {
		field := &r.fields[i]
		next, found := field.read(s)
		if !found || !c.isNewest(s, &next.time) {
			continue
		}
		if field.known && next.text != field.text {
			c.report(c.at, message.StateChanged{Field: field.name, From: field.text, To: next.text})
		}
		*field = next
	}
}

// read gives the field with the sample's value, if it has one.
func (w watchedField) read(s *message.Sample) (next watchedField, found bool) {
	w.known = true
	for _, label := range s.Labels {
		if label.Name == w.name {
			w.text, w.isNumber = label.Value, false
			return w, true
		}
	}
	channel := numberOf(s, w.name)
	if channel == nil {
		return w, false
	}
	if !w.isNumber || w.number.Cmp(channel.Value) != 0 {
		w.text = channel.Value.String()
		w.number, w.isNumber = channel.Value, true
	}
	return w, true
}

func (r *watchRule) isBlank() bool { return len(r.fields) == 0 }

func (r *watchRule) code(c *compact.Codec, present message.Time) {
	compact.List(c, &r.fields, func(c *compact.Codec, field *watchedField) {
		stored.Flags(c, &field.known, &field.isNumber)
		compact.Text(c, &field.name)
		compact.Text(c, &field.text)
		c.Decimal(&field.number)
		stored.Time(c, &field.time, present)
	})
}
