package listener

import (
	"strconv"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// show makes a message as the agent does, and asks for its commit.
func (r *rig) show(device string, kind message.Type, text string) {
	body, tx := []byte(text), r.sink.Begin()
	ticket := tx.Ticket()
	r.Show(&message.Envelope{Subject: device, Type: kind}, body, ticket)
	tx.End()
	clear(body)
	r.sink.Await(ticket, 0)
}

func TestADisplayGetsTheLastLiveValueAtOnce(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	everything := r.connect(hello{}).subscribe("#", 0)
	r.show("s1", message.TypeLiveValue, "12.3400")
	r.show("s1", message.TypeLiveValue, "5.0")
	r.show("gone", message.TypeLiveValue, "1")
	r.show("gone", message.TypeDeviceDisconnected, "{}")
	r.show("no+topic", message.TypeLiveValue, "1")
	display := r.connect(hello{v5: true}).subscribe(mqtt.LiveTopicPrefix+"+", 1)
	display.expect(display.publish(retain, 0, "$weighbridge/live/s1", "5.0"))
	r.show("s1", message.TypeLiveValue, "6.0")
	display.expect(display.publish(0, 0, "$weighbridge/live/s1", "6.0"))
	display.subscribe("$weighbridge/live/s1", 0x20).expectNothing()
	everything.expectNothing()
	equal(t, "writes", r.sink.count(&r.sink.writes), 0)
}

func TestLastValuesAreBounded(t *testing.T) {
	t.Parallel()
	values, body := lastValues{byDevice: map[string][]byte{}}, make([]byte, 1<<20)
	for i := range 20 {
		equal(t, "kept", values.set(strconv.Itoa(i), body), i < 7)
	}
	equal(t, "a smaller one is kept", values.set("0", body[:5]), true)
	for i := range 20 {
		values.forget(strconv.Itoa(i))
	}
	equal(t, "bytes", values.bytes, 0)
}

func TestADisplayNeverSeesAnEventThatIsNotCommitted(t *testing.T) {
	t.Parallel()
	r, kept := start(t, Config{}), hello{id: "printer", resume: true}
	r.connect(kept).subscribe("$weighbridge/events/+/WEIGHT_MEASURED", 1).leave()
	display := r.connect(hello{}).subscribe("$weighbridge/#", 0)
	r.sink.hang(true)
	r.show("s1", message.TypeWeightMeasured, "first")
	r.show("s1", message.TypeAggregate, "no event")
	r.show("s1", "DOOR_OPENED", "second")
	r.show("s1", message.TypeLiveValue, "live")
	display.expect(display.publish(0, 0, "$weighbridge/live/s1", "live"))
	display.expectNothing()
	r.powerCut().connect(kept).expectNothing()

	r.sink.hang(false)
	display.expect(display.publish(0, 0, "$weighbridge/events/s1/WEIGHT_MEASURED", "first"), display.publish(0, 0, "$weighbridge/events/s1/DOOR_OPENED", "second"))
	r.connect(kept).expect(kept.publish(qos1, 1, "$weighbridge/events/s1/WEIGHT_MEASURED", "first"))
}
