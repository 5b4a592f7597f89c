package status

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
)

// Event is an event or an invalid message, in a few words.
type Event struct {
	Time   message.Time `json:"time"`
	Device string       `json:"device"`
	Type   message.Type `json:"type"`
	// Headline is its first number with the unit, such as a weighing's net weight.
	Headline string `json:"headline,omitempty"`
	Text     string `json:"text"`
	// Doubted marks a weighing in doubt. Advice says what to change, for that or a missed one.
	Doubted bool   `json:"doubted,omitempty"`
	Advice  string `json:"advice,omitempty"`
	// Topic and Payload are set for an invalid message, whose Text is the reason. Encoding is
	// "base64" for a payload that is not text.
	Topic    string `json:"topic,omitempty"`
	Payload  string `json:"payload,omitempty"`
	Encoding string `json:"encoding,omitempty"`
}

// keptEvent is an Event whose words are still JSON, which may be cut short.
type keptEvent struct {
	Event
	data []byte
}

func (k *keptEvent) set(envelope *message.Envelope, data []byte) {
	k.Event = Event{Time: envelope.Time, Device: envelope.Subject, Type: envelope.Type}
	k.data = keep(k.data, data, keptDataBytes)
}

// minorFields of the agent's own events are left out, so that a line stays readable.
var minorFields = []string{"unit", "curve", "firststable", "laststable", "since", "lastseen", "started", "command", "series", "reading", "state"}

func describeAll(kept []keptEvent) []Event {
	events := make([]Event, len(kept))
	for i := range kept {
		events[i] = kept[i].describe()
	}
	return events
}

func (k *keptEvent) describe() Event {
	event, fields := k.Event, readFields(k.data)
	named := func(name string) string {
		if at := slices.IndexFunc(fields, func(f field) bool { return f.name == name }); at >= 0 {
			return fields[at].text
		}
		return ""
	}
	if event.Type == message.TypeInvalidMessage {
		event.Text, event.Topic = named("reason"), named("topic")
		event.Payload, event.Encoding = printable.Text(named("payload")), named("encoding")
		return event
	}
	var words []string
	for _, f := range fields {
		switch agents := event.Type.IsAgents(); {
		case agents && slices.Contains(minorFields, f.name):
		case agents && f.name == "advice":
			event.Advice = f.text
		case agents && f.name == "doubts":
			event.Doubted, event.Advice = true, adviceOn(f.text)
			words = append(words, "in doubt: "+f.text)
		case agents && (f.name == "reason" || f.name == "status" || f.name == "detail"):
			words = append(words, f.text)
		case agents && f.isNumber && event.Headline == "" && f.name != "count" && f.name != "limit":
			event.Headline = strings.TrimSpace(f.text + " " + named("unit"))
			words = append(words, f.name+" "+event.Headline)
		default:
			words = append(words, f.name+" "+f.text)
		}
	}
	event.Text = strings.Join(words, ", ")
	return event
}

type field struct {
	name, text string
	isNumber   bool
}

// readFields gives a JSON object's fields in order. If the object is cut short, the last has what is left.
func readFields(object []byte) (fields []field) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return nil
	}
	for {
		key, _ := decoder.Token()
		name, isName := key.(string)
		if !isName {
			return fields
		}
		rest := object[decoder.InputOffset():]
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			return append(fields, field{name: name, text: strings.TrimLeft(string(rest), `: "`)})
		}
		next := field{name: name, text: string(value), isNumber: value[0] == '-' || unicode.IsDigit(rune(value[0]))}
		if value[0] == '"' {
			_ = json.Unmarshal(value, &next.text) // Decode has checked it.
		}
		var texts []string
		if value[0] == '[' && json.Unmarshal(value, &texts) == nil {
			next.text = strings.Join(texts, ", ")
		}
		fields = append(fields, next)
	}
}

// Details puts what a result holds beside its status and reason into words.
func Details(result *message.CommandResult) string {
	var words []string
	if result.Reading != nil {
		words = append(words, result.Reading.String())
	}
	fields := readFields(result.Data)
	for _, f := range fields {
		words = append(words, f.name+" "+f.text)
	}
	if len(fields) == 0 && len(result.Data) > 0 {
		words = append(words, string(result.Data))
	}
	return strings.Join(words, ", ")
}
