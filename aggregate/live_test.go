package aggregate

import (
	"fmt"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func TestLiveValueIsTheNewestReadingOfEachSecond(t *testing.T) {
	for _, skew := range []time.Duration{0, -time.Hour} {
		r := newRig(t, Settings{})
		for i := range time.Duration(1000) {
			if i%25 == 0 {
				r.wait(250 * ms) // they reach us in batches
			}
			r.send(sample(noon.Add(skew+i*10*ms), fmt.Sprint("v=", int(i))))
		}
		r.wait(time.Minute)
		var got []string
		for _, value := range all[message.LiveValue](r) {
			got = append(got, value.Values["v"].String())
		}
		if want := "[99 199 299 399 499 599 699 799 899 999]"; fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestLiveValueJoinsTheMessagesOfItsSecond(t *testing.T) {
	r := newRig(t, Settings{Alarms: []Alarm{{Name: "hot", Channel: "t", Above: quantity("20")}}})
	r.say("t=21.5c door:open")
	r.say("weight=12.340kg rh=null")
	r.wait(3 * time.Second)
	r.say("weight=0 overload moving")
	r.wait(2 * time.Second)
	expectJSON(t, all[message.LiveValue](r), `[{"values":{"rh":null,"t":21.5,"weight":12.340},"labels":{"door":"open"},`+
		`"unit":"kg","units":{"t":"c"},"stable":true},{"values":{"weight":null},"stable":false,"condition":"overload"}]`)
	r.restart(time.Second)
	expectJSON(t, r.device.State(r.now), `{"values":{"rh":null,"t":21.5,"weight":null},"labels":{"door":"open"},"units":{"t":"c"},`+
		`"stable":false,"condition":"overload","connected":true,"time":"2027-01-02T12:00:03.000Z","ageseconds":3,"alarms":[{"alarm":"hot",`+
		`"channel":"t","side":"above","limit":20,"value":21.5,"unit":"c","since":"2027-01-02T12:00:00.000Z","peak":21.5}]}`)
}

func TestLiveValuesComeSoonAtEveryRate(t *testing.T) {
	for _, interval := range []time.Duration{300 * ms, time.Second, 7 * time.Second} {
		r := newRig(t, Settings{})
		r.repeat("v=1", interval, 21*time.Second)
		r.wait(time.Minute)
		for i, fact := range r.facts {
			if age := noon.Add(r.sent[i]).Sub(fact.Time); fact.Data.Type() == message.TypeLiveValue && age > 1500*ms {
				t.Errorf("every %s: a live value was %s old", interval, age)
			}
		}
		if got, want := r.expectRisingLive(), int(21*time.Second/max(interval, time.Second)); got != want {
			t.Errorf("every %s: %d live values, want %d", interval, got, want)
		}
	}
}

func TestLiveIntervalIsASetting(t *testing.T) {
	r := newRig(t, Settings{LiveInterval: 5 * time.Second})
	r.hold("v=1", 21*time.Second)
	if got := r.expectRisingLive(); got != 4 {
		t.Errorf("%d live values", got)
	}
}

func TestAChannelThatAlwaysLagsIsStillLive(t *testing.T) {
	r := newRig(t, Settings{})
	for range 10 {
		r.send(sample(r.now.Wall, "a=1"), sample(r.now.Wall.Add(-10*time.Second), "b=2"))
		r.wait(time.Second)
	}
	for _, value := range all[message.LiveValue](r) {
		expectJSON(t, value, `{"values":{"a":1,"b":2}}`)
	}
}

func TestStoredSamplesGiveALiveValueForEachOfTheirSeconds(t *testing.T) {
	r := newRig(t, Settings{})
	for i := range time.Duration(1200) {
		r.send(sample(noon.Add(i*100*ms-time.Hour), "v=1"))
	}
	r.wait(2 * time.Second)
	if got := len(all[message.LiveValue](r)); got != 120 {
		t.Errorf("%d live values", got)
	}
}
