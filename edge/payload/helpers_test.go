package payload_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

const rawTopic = "devices/d1/raw"

var (
	gateway = message.Gateway{Site: "plant1", Name: "gw1"}
	now     = message.TimeOf(time.Date(2027, 1, 1, 0, 0, 30, 0, time.UTC))
)

func load(config string) (*payload.Decoder, error) {
	var file struct {
		Payload payload.Options `yaml:"payload"`
		Routes  []payload.Route `yaml:"routes"`
	}
	if config != "" {
		if err := settings.Parse("test.yaml", []byte(config), &file); err != nil {
			return nil, err
		}
	}
	return payload.NewDecoder(gateway, file.Payload, file.Routes)
}

func decoder(tb testing.TB, config string) *payload.Decoder {
	tb.Helper()
	d, err := load(config)
	if err != nil {
		tb.Fatal(err)
	}
	return d
}

func decode(d *payload.Decoder, topic, body string) *payload.Result {
	return d.Decode(&mqtt.Publish{Topic: topic, Payload: []byte(body)}, now)
}

// only is the result's one input that is not to be forwarded.
func only(result *payload.Result) input.Input {
	if len(result.Inputs) == 0 {
		return input.Input{Reason: "no input"}
	}
	return result.Inputs[0]
}

// parcelOf is nil if nothing is forwarded.
func parcelOf(result *payload.Result) *message.Parcel {
	if len(result.Inputs) == 0 {
		return nil
	}
	return result.Inputs[len(result.Inputs)-1].Forward
}

// summary writes a result in one line. A time is shown only if it is not plainly that of receipt.
func summary(result *payload.Result) string {
	var words []string
	for i := range result.Inputs {
		next := &result.Inputs[i]
		switch next.Kind {
		case input.KindInvalid:
			return "invalid: " + next.Reason
		case input.KindForward:
		default:
			words = append(append(words, next.Device+":"), inputWords(next)...)
		}
	}
	if result.Held != "" {
		words = append(words, "held")
	} else if words == nil {
		words = []string{"none"}
	}
	if parcel := parcelOf(result); parcel != nil {
		words = append(words, "->", parcel.Exchange, parcel.Key)
	}
	return strings.Join(words, " ")
}

func inputWords(next *input.Input) (words []string) {
	switch next.Kind {
	case input.KindSamples:
		for i := range next.Samples {
			if i > 0 {
				words = append(words, "|")
			}
			words = append(words, sampleWords(&next.Samples[i])...)
		}
	case input.KindEvent:
		event, _ := next.Event.Data.(message.DeviceEvent)
		words = append([]string{string(event.Name), string(event.Fields)}, timeWords(next.Event.Time, next.Event.TimeQuality)...)
	case input.KindOnline, input.KindOffline:
		words = []string{fmt.Sprint("online=", next.Kind == input.KindOnline)}
	case input.KindReply:
		reply, _ := json.Marshal(next.Reply)
		words = []string{string(reply)}
	case input.KindLoss:
		words = []string{fmt.Sprint(next.Loss.Reason, "=", next.Loss.Count)}
	}
	return words
}

// store is what a decoder keeps across a restart.
type store map[string][]byte

func (s store) Put(key string, value []byte) { s[key] = bytes.Clone(value) }
func (s store) Delete(key string)            { delete(s, key) }

func sampleWords(sample *message.Sample) (words []string) {
	for _, channel := range sample.Channels {
		value := channel.Value.String()
		if channel.Missing {
			value = "missing"
		}
		if channel.Unit != "" {
			value += "[" + channel.Unit + "]"
		}
		words = append(words, channel.Name+"="+value)
	}
	for _, label := range sample.Labels {
		words = append(words, label.Name+"='"+label.Value+"'")
	}
	if sample.Stability != message.StabilityUnknown {
		words = append(words, fmt.Sprint("stable=", sample.Stability == message.Stable))
	}
	return append(words, timeWords(sample.Time, sample.TimeQuality)...)
}

func timeWords(at message.Time, quality message.TimeQuality) (words []string) {
	if at != now {
		words = append(words, "@"+at.String())
	}
	if quality != "" {
		words = append(words, "!"+string(quality))
	}
	return words
}

// example is a payload and its summary, or "invalid: " and a part of the reason.
type example struct{ topic, body, want string }

// check decodes each example twice, as the second time comes from the caches.
func check(t *testing.T, d *payload.Decoder, examples []example) {
	t.Helper()
	for range 2 {
		for _, e := range examples {
			got := summary(decode(d, e.topic, e.body))
			part, invalid := strings.CutPrefix(e.want, "invalid: ")
			matches := got == e.want || invalid && strings.HasPrefix(got, "invalid: ") && strings.Contains(got, part)
			if !matches {
				t.Errorf("%.60s %.200s\n got %.400s\nwant %s", e.topic, e.body, got, e.want)
			}
		}
		if t.Failed() {
			return
		}
	}
}

// checkOn is check for pairs of payload and summary on one topic.
func checkOn(t *testing.T, config, topic string, pairs [][2]string) {
	t.Helper()
	var examples []example
	for _, pair := range pairs {
		examples = append(examples, example{topic, pair[0], pair[1]})
	}
	check(t, decoder(t, config), examples)
}
