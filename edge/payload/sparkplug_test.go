package payload_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload"
	"github.com/weighbridge-io/weighbridge/edge/payload/sparkplug"
)

// pb writes one protobuf field.
func pb(id protowire.Number, value any) string {
	tag := func(wire protowire.Type) []byte { return protowire.AppendTag(nil, id, wire) }
	switch value := value.(type) {
	case string:
		return string(protowire.AppendString(tag(protowire.BytesType), value))
	case float32:
		return string(protowire.AppendFixed32(tag(protowire.Fixed32Type), math.Float32bits(value)))
	case float64:
		return string(protowire.AppendFixed64(tag(protowire.Fixed64Type), math.Float64bits(value)))
	case int:
		return pb(id, uint64(value))
	case uint64:
		return string(protowire.AppendVarint(tag(protowire.VarintType), value))
	}
	panic(value)
}

// none leaves out an alias, a type or a seq.
const none = -1

// spMetric puts the value into the field that its Go type says. more are further fields.
func spMetric(name string, alias, datatype int, value any, more ...string) string {
	fields := strings.Join(more, "")
	if name != "" {
		fields += pb(1, name)
	}
	if alias != none {
		fields += pb(2, alias)
	}
	if datatype != none {
		fields += pb(4, datatype)
	}
	switch value := value.(type) {
	case nil:
		fields += pb(7, 1)
	case uint32:
		fields += pb(10, uint64(value))
	case uint64:
		fields += pb(11, value)
	case float32:
		fields += pb(12, value)
	case float64:
		fields += pb(13, value)
	case bool:
		fields += pb(14, protowire.EncodeBool(value))
	case string:
		fields += pb(15, value)
	case []byte:
		fields += pb(16, string(value))
	}
	return pb(2, fields)
}

func byAlias(alias int, value any, more ...string) string {
	return spMetric("", alias, none, value, more...)
}

func millis(offset time.Duration) uint64 { return uint64(now.Add(offset) / 1e6) }

func spPayload(offset time.Duration, seq int, metrics ...string) string {
	text := pb(1, millis(offset)) + strings.Join(metrics, "")
	if seq != none {
		text += pb(3, seq%256)
	}
	return text
}

func property(key string, field protowire.Number, value any) string {
	return pb(9, pb(1, key)+pb(2, pb(field, value)))
}

const sparkplugRoute = "routes: [{topic: spBv1.0/#, format: sparkplug%s}]"

// host drives a decoder as an MQTT source does, in virtual time.
type host struct {
	*testing.T
	config  string
	decoder *payload.Decoder
	stored  store
	now     message.Time
	// inputs, if set, sees all that is delivered.
	inputs func(*input.Input)
}

func newHost(t *testing.T, settings string) *host {
	h := &host{T: t, config: fmt.Sprintf(sparkplugRoute, settings), stored: store{}, now: now}
	h.restart()
	return h
}

func (h *host) restart() {
	h.decoder = decoder(h, h.config)
	h.decoder.Restore(h.stored)
}

// send gives what a message on spBv1.0/g/<topic> leads to. It is offered twice, as if there had been no room at first.
func (h *host) send(topic, body string) string {
	publish := &mqtt.Publish{Topic: "spBv1.0/g/" + topic, Payload: []byte(body)}
	h.decoder.Decode(publish, h.now)
	return strings.Join(append([]string{h.take(h.decoder.Decode(publish, h.now))}, h.tasks()...), "; ")
}

func (h *host) take(result *payload.Result) string {
	if fault := faultIn(result); fault != "" && h.now == now {
		h.Fatalf("%s: %s", fault, summary(result))
	}
	for i := 0; h.inputs != nil && i < len(result.Inputs); i++ {
		h.inputs(&result.Inputs[i])
	}
	got := summary(result)
	h.decoder.Taken(h.stored)
	return got
}

func (h *host) tasks() (done []string) {
	for task, ok := h.decoder.Next(h.now); ok; task, ok = h.decoder.Next(h.now) {
		if task.Result == nil {
			done = append(done, "ask "+task.Topic)
		} else {
			done = append(done, h.take(task.Result))
		}
	}
	return done
}

func (h *host) wait(duration time.Duration) string {
	h.now = h.now.Add(duration)
	return strings.Join(h.tasks(), "; ")
}

func (h *host) expect(topic, body, want string) {
	h.Helper()
	expect(h.T, h.send(topic, body), want)
}

const ask = "ask spBv1.0/g/NCMD/n"

func session(number uint64) string { return spMetric("bdSeq", none, 8, number) }

func TestSparkplugTypes(t *testing.T) {
	template := func(members string) string { return pb(18, members) }
	row := func(cells ...string) string { return pb(4, pb(1, cells[0])+pb(1, cells[1])) }
	for _, c := range []struct {
		datatype int
		value    any
		more     string
		want     string
	}{
		{1, uint32(0xe9), "", "x=-23"},
		{1, uint32(0xffffffe9), "", "x=-23"},
		{2, uint32(0x8ad0), "", "x=-30000"},
		{3, uint32(0xffffffff), "", "x=-1"},
		{3, 0, pb(10, uint64(math.MaxUint64)), "x=-1"},
		{4, uint64(math.MaxUint64 - 1), "", "x=-2"},
		{5, uint32(250), "", "x=250"},
		{6, uint32(52360), "", "x=52360"},
		{7, uint32(3293969225), "", "x=3293969225"},
		{7, uint64(3293969225), "", "x=3293969225"},
		{8, uint64(9007199254740993), "", "x=9007199254740993"},
		{9, float32(6.02), "", "x=6.02"},
		{10, math.NaN(), "", "x=missing"},
		{10, nil, "", "x=missing"},
		{11, true, "", "x='true'"},
		{12, "00417", "", "x='00417'"},
		{13, uint64(1256102875335), "", "x='2009-10-21T05:27:55.335Z'"},
		{17, []byte{0, 0x12}, "", "x='0012'"},
		{10, 1.5, property("engUnit", 8, "bar"), "x=1.5[bar]"},
		{10, 1.5, property("Quality", 3, 192), "x=1.5"},
		{10, 1.5, property("Quality", 3, 500), "x=missing"},
		{23, []byte{0xd0, 0x8a, 0x30, 0x75}, "", "x.0=-30000 x.1=30000"},
		{28, []byte{0x49, 0xfb, 0x55, 0xc4}, "", "x.0=3293969225"},
		{30, []byte{0xa4, 0x70, 0x9d, 0x3f}, "", "x.0=1.23"},
		{32, []byte{3, 0, 0, 0, 0x3f}, "", "x.0='false' x.1='false' x.2='true'"},
		{33, []byte("ABC\x00\x00hello\x00"), "", "x.0='ABC' x.1='' x.2='hello'"},
		{16, 0, pb(17, pb(2, "a")+pb(2, "b")+pb(3, 2)+pb(3, 12)+row(pb(1, 0xffff), pb(6, "p"))+row(pb(1, 2), pb(6, "q"))),
			"x.0.a=-1 x.1.a=2 x.0.b='p' x.1.b='q'"},
		{19, 0, template(spMetric("rpm", none, 3, uint32(5)) + spMetric("in", none, 19, 0, template(spMetric("t", none, 10, 1.5))) +
			pb(3, pb(1, "make")+pb(2, 12)+pb(8, "acme"))), "x/rpm=5 x/in/t=1.5 x/make='acme'"},

		{12, "\xff", "", "invalid: not UTF-8"},
		{23, []byte{1}, "", "invalid: items of 2"},
		{32, []byte{9, 0, 0, 0, 0}, "", "invalid: cut short"},
		{18, make([]byte, 3000), "", "invalid: `ignore:`"},
		{none, uint32(1), "", "invalid: the type of the metric"},
		{10, 0, pb(13, 1), "invalid: not Sparkplug"},
	} {
		if !strings.HasPrefix(c.want, "invalid") {
			c.want = "g/n: online=true g/n: " + c.want
		}
		newHost(t, "").expect("NBIRTH/n", spPayload(0, 0, spMetric("x", 1, c.datatype, c.value, c.more)), c.want)
	}
	definition := spMetric("Motor", none, 19, 0, template(spMetric("rpm", none, 3, uint32(0))+pb(5, 1)))
	newHost(t, "").expect("NBIRTH/n", spPayload(0, 0, session(1), definition, spMetric("Node Control/Rebirth", none, 11, false), spMetric("s", 1, 12, nil)),
		"g/n: online=true")
}

func TestSparkplugBirthsDataAndDeaths(t *testing.T) {
	h := newHost(t, "")
	h.expect("NBIRTH/n", spPayload(0, 0, session(7), spMetric("time", 1, 3, uint32(1), pb(3, millis(-time.Hour)))), "g/n: online=true g/n: time=1")
	h.expect("DBIRTH/n/d", spPayload(0, 1, spMetric("t", 1, 2, uint32(2), property("engUnit", 8, "°C")), spMetric("u", 2, 2, nil)),
		"g/n/d: online=true g/n/d: t=2[°C] u=missing")
	h.expect("DBIRTH/n/e", spPayload(0, 2), "g/n/e: online=true")
	h.expect("DDATA/n/d", spPayload(0, 3, byAlias(1, uint32(0xfffe)), spMetric("u", none, none, uint32(0xffff))), "g/n/d: t=-2[°C] u=-1")
	h.expect("NDATA/n", spPayload(0, 4, byAlias(1, uint32(9))), "g/n: time=9")
	old := func(alias int, age time.Duration) string {
		return byAlias(alias, uint32(alias), pb(3, millis(-age)), pb(5, 1))
	}
	h.expect("DDATA/n/d", spPayload(0, 5, old(1, 10*time.Second), old(1, 0), old(2, 20*time.Second)),
		"g/n/d: u=2 @2027-01-01T00:00:10.000Z | t=1[°C] @2027-01-01T00:00:20.000Z | t=1[°C]")
	h.expect("DDEATH/n/e", spPayload(0, 6), "g/n/e: online=false")
	h.expect("NCMD/n", "anything", "none")

	// The aliases survive a reload and a restart. After a restart a birth may have been missed.
	reloaded := decoder(t, h.config)
	reloaded.Succeed(h.decoder)
	h.decoder = reloaded
	h.expect("DDATA/n/d", spPayload(0, 7, byAlias(1, uint32(3))), "g/n/d: t=3[°C]")
	h.restart()
	h.expect("DDATA/n/d", spPayload(0, 50, byAlias(1, uint32(0xfffd))), "g/n/d: t=-3[°C]; "+ask)
	h.expect("NDEATH/n", spPayload(0, none, session(6)), "none")
	h.expect("NDEATH/n", spPayload(0, none, session(7)), "g/n: online=false g/n/d: online=false")
	expect(t, h.wait(time.Hour), "")
	if len(h.stored) > 0 || h.decoder.IsWaiting() {
		t.Errorf("after the node's death there is still %q", h.stored)
	}
}

func TestSparkplugDataWaitsForItsBirth(t *testing.T) {
	h := newHost(t, "")
	first := spPayload(-2*time.Second, 8, byAlias(1, uint32(0xffff)))
	h.expect("DDATA/n/d", first, "held; "+ask)
	h.take(h.decoder.Decode(&mqtt.Publish{Topic: "spBv1.0/g/DDATA/n/d", Payload: []byte(first), Dup: true}, now))
	h.expect("DDATA/n/d", spPayload(-time.Second, 9, byAlias(1, uint32(2))), "held")
	h.expect("DDATA/n/d", spPayload(-time.Second, 10, byAlias(2, 1.5)), "held")
	h.expect("DDATA/n/d", spPayload(0, 11, spMetric("named", none, none, 1.5)), "g/n/d: named=1.5")
	expect(t, h.wait(4*time.Second), "")
	expect(t, h.wait(time.Second), ask)
	h.now = now
	h.restart()
	h.expect("NBIRTH/n", spPayload(0, 0, session(1)), "g/n: online=true; "+ask)
	h.expect("DBIRTH/n/d", spPayload(0, 1, spMetric("t", 1, 2, uint32(3))), "g/n/d: online=true; g/n/d: t=-1 @2027-01-01T00:00:28.000Z; "+
		"g/n/d: t=2 @2027-01-01T00:00:29.000Z; invalid: no birth has given a name for the alias 2; g/n/d: t=3")
	expect(t, h.wait(time.Hour), "")
}

func TestSparkplugDataThatNoBirthExplainsIsInvalid(t *testing.T) {
	data := spPayload(0, none, byAlias(1, 1.5))
	h := newHost(t, ", rebirth: false")
	h.expect("NDATA/n", data, "held")
	expect(t, h.wait(sparkplug.MaxHeldTime+time.Second), "invalid: within 10m0s")
	h.expect("DDATA/n/d", data, "held")
	h.expect("NDEATH/n", "", "g/n: online=false g/n/d: online=false; invalid: its sender went offline before a birth explained its metrics")
	for range sparkplug.MaxHeldMessages {
		h.expect("NDATA/n", data, "held")
	}
	h.expect("NDATA/n", data, "invalid: limit of 10000 messages")

	h = newHost(t, "")
	h.send("NBIRTH/n", spPayload(0, 0, spMetric("a", 0, 10, 1.0), spMetric("b", 0, 10, 2.0)))
	for range 2 {
		h.expect("NDATA/n", spPayload(0, none, byAlias(0, 1.5)), "held; "+ask)
		h.restart()
		h.tasks()
	}
}

func TestSparkplugGaps(t *testing.T) {
	h := newHost(t, "")
	h.send("NBIRTH/n", spPayload(0, 0, spMetric("a", 1, 10, 1.0)))
	send := func(seqs ...int) {
		for _, seq := range seqs {
			h.send("NDATA/n", spPayload(time.Duration(seq-1000)*time.Millisecond+time.Second, seq, byAlias(1, 1.5)))
		}
	}
	for seq := 1; seq < 300; seq++ {
		send(seq)
	}
	send(301, 300, 302, 298, 299, 303) // One overtaken, and two resent
	expect(t, h.wait(time.Minute), "")
	send(307, 308, 510)
	expect(t, h.wait(time.Second), "")
	expect(t, h.wait(time.Second), "g/n: sequence_gap=204; "+ask)
	send(512)
	expect(t, h.wait(59*time.Second), "")
	expect(t, h.wait(time.Second), "g/n: sequence_gap=1; "+ask)
	h.send("NBIRTH/n", spPayload(time.Second, 0))
	h.send("DBIRTH/n/d", spPayload(time.Second, 1))
	expect(t, h.wait(time.Hour), "")
}

func TestSparkplugScaleSendsOnlyWhatChanged(t *testing.T) {
	h := newHost(t, ", labels: [batch]")
	h.inputs = func(next *input.Input) {
		if slices.ContainsFunc(next.Samples, func(sample message.Sample) bool { return !sample.OnChange }) {
			t.Error("silence would disconnect it")
		}
	}
	h.send("NBIRTH/n", spPayload(0, 0, spMetric("Weight", 1, 10, 0.0, property("engUnit", 8, "kg")), spMetric("Stable", 2, 11, false),
		spMetric("batch", 3, 3, uint32(17)), spMetric("temp", 4, 10, 20.0)))
	h.expect("NDATA/n", spPayload(0, 1, byAlias(1, 12.34)), "g/n: weight=12.34[kg] batch='17' stable=false")
	h.expect("NDATA/n", spPayload(0, 2, byAlias(4, 21.0)), "g/n: temp=21")
	h.expect("NDATA/n", spPayload(0, 3, byAlias(1, 1.0, pb(3, millis(-time.Second)), pb(5, 1))), "g/n: weight=1[kg] @2027-01-01T00:00:29.000Z")
	h.expect("NDATA/n", spPayload(0, 4, byAlias(2, true)), "g/n: weight=12.34[kg] batch='17' stable=true")
	h.expect("NDATA/n", spPayload(0, 5, byAlias(2, nil), byAlias(1, 5.0), byAlias(1, 6.0)), "g/n: weight=5[kg] batch='17' | weight=6[kg] batch='17'")
}

func TestSparkplugScaleWithoutAFlagIsWeighedAcrossBirths(t *testing.T) {
	h, scale := newHost(t, ""), aggregate.NewDevice(aggregate.Settings{})
	var weighed []string
	emit := func(fact message.Fact) {
		if event, is := fact.Data.(message.WeightMeasured); is {
			weighed = append(weighed, fmt.Sprint(event.Net, event.Unit, event.Doubts))
		}
	}
	instant := func() message.Instant { return message.Instant{Wall: h.now, Mono: h.now.Sub(now)} }
	h.inputs = func(next *input.Input) {
		for i := range next.Samples {
			scale.Add(&next.Samples[i], instant(), emit)
		}
	}
	seq := 0
	send := func(verb string, weight float64, wait time.Duration) {
		seq++
		h.send(verb+"/n", spPayload(h.now.Sub(now), seq, spMetric("Weight", 1, 10, weight, property("engUnit", 8, "kg"))))
		h.wait(wait)
		scale.Tick(instant(), emit)
	}
	for _, weight := range []float64{12.34, 7.05, 20.5} {
		send("NBIRTH", 0, 3*time.Second)
		send("NDATA", 4.11, 100*time.Millisecond)
		send("NDATA", weight, 3*time.Second)
		send("NDATA", 0, 3*time.Second)
	}
	expect(t, strings.Join(weighed, " "), "12.34kg[] 7.05kg[] 20.5kg[]")
}

func compressed(data string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(data))
	_ = writer.Close()
	return pb(4, "SPBV1.0_COMPRESSED") + pb(5, packed.String())
}

func TestSparkplugRefusals(t *testing.T) {
	deep := spMetric("x", none, 10, 1.0)
	for range 101 {
		deep = spMetric("x", none, 19, 0, pb(18, deep))
	}
	var many []string
	for i := range sparkplug.MaxBirthMetrics + 1 {
		many = append(many, spMetric(fmt.Sprint("m", i), i, 10, 1.0))
	}
	for _, e := range []example{
		{"NBIRTH/n", compressed(spPayload(0, 0, spMetric("a", 1, 10, 1.5))), "g/n: online=true g/n: a=1.5"},
		{"NBIRTH/n", compressed(strings.Repeat("\x18\x00", sparkplug.MaxInflatedBytes/2+1)), "invalid: limit of 4194304 bytes"},
		{"NBIRTH/n", compressed(compressed("")), "invalid: twice"},
		{"NBIRTH/n", pb(4, "SPBV1.0_COMPRESSED") + pb(5, "xx"), "invalid: compressed payload"},
		{"NBIRTH/n", spPayload(0, 0, deep), "invalid: limit of 200 bytes"},
		{"NBIRTH/n", spPayload(0, 0, many...), "invalid: limit of 10000 metrics"},
		{"NDATA/n", spPayload(0, 0, spMetric("a", 1, 26, make([]byte, 1<<20))), "invalid: different field names"},
		{"NDATA/n", pb(5, "own"), "invalid: as: forward"},
		{"NDATA/n", `{"weight":1}`, "invalid: not Sparkplug"},
		{"NDATA/n", spPayload(0, 0, byAlias(1, 1.5))[:10], "invalid: cut short"},
		{"NDATA/n", spPayload(0, 0, spMetric("", none, 10, 1.5)), "invalid: neither a name nor an alias"},
		{"NDATA/n/d", "", "invalid: a Sparkplug topic is"},
		{"DDATA/n", "", "invalid: a Sparkplug topic is"},
		{"DDATA/n/" + strings.Repeat("d", 100), "", "invalid: limit of 100 bytes"},
	} {
		newHost(t, "").expect(e.topic, e.body, e.want)
	}
}

func TestSparkplugForgetsTheNodeThatWasSilentLongest(t *testing.T) {
	var metrics []string
	for i := range sparkplug.MaxBirthMetrics {
		metrics = append(metrics, spMetric(fmt.Sprint("m", i), i, 12, nil))
	}
	h := newHost(t, "")
	for i := range sparkplug.MaxMetrics/sparkplug.MaxBirthMetrics + 1 {
		h.now++
		h.send(fmt.Sprint("NBIRTH/", i), spPayload(0, 0, metrics...))
	}
	h.expect("NDATA/0", spPayload(0, 1, byAlias(5, "x")), "held; ask spBv1.0/g/NCMD/0")
	h.expect("NDATA/1", spPayload(0, 1, byAlias(5, "x")), "g/1: m5='x'")
}

// A node changes its aliases with each session, and the gateway misses births and restarts.
func TestSparkplugCountsEachValueOnceUnderItsOwnNameOrKeepsItWhole(t *testing.T) {
	for seed := range uint64(40) {
		random, h := rand.New(rand.NewPCG(seed, 5)), newHost(t, "")
		seen, invalid, sent := map[int64]int{}, 0, 0
		h.inputs = func(next *input.Input) {
			if next.Kind == input.KindInvalid {
				invalid++
			}
			for _, sample := range next.Samples {
				for _, channel := range sample.Channels {
					if value := channel.Value.Coef; value > 0 {
						seen[value]++
						expect(t, channel.Name, fmt.Sprint("m", value%3))
					}
				}
			}
		}
		aliases, seq := random.Perm(3), 0
		birth := func() {
			var metrics []string
			for i, alias := range aliases {
				metrics = append(metrics, spMetric(fmt.Sprint("m", i), alias, 3, uint32(0)))
			}
			h.send("NBIRTH/n", spPayload(0, 0))
			h.send("DBIRTH/n/d", spPayload(0, 1, metrics...))
			seq = 1
		}
		for range 200 {
			switch random.IntN(20) {
			case 0:
				h.send("NDEATH/n", "")
				aliases = random.Perm(3)
			case 1, 2:
				birth()
			case 3:
				h.restart()
			default:
				sent++
				seq++
				h.send("DDATA/n/d", spPayload(0, seq, byAlias(aliases[sent%3], uint32(sent))))
			}
		}
		birth()
		for value, count := range seen {
			if count != 1 {
				t.Errorf("seed %d: %d counted %d times", seed, value, count)
			}
		}
		if len(seen)+invalid != sent || len(seen) < sent/2 {
			t.Errorf("seed %d: %d read and %d invalid, of %d", seed, len(seen), invalid, sent)
		}
	}
}

var (
	usualBirth = spPayload(0, 0, spMetric("weight", 1, 10, 0.0, property("engUnit", 8, "kg")), spMetric("stable", 2, 11, true))
	usualData  = spPayload(0, none, byAlias(1, 12.34, pb(3, millis(0))), byAlias(2, true, pb(3, millis(0))))
)

var nested = spMetric("t", 3, 19, 0, pb(18, spMetric("a", 4, 32, []byte{3, 0, 0, 0, 1})+
	spMetric("s", 5, 16, 0, pb(17, pb(2, "c")+pb(3, 1)+pb(4, pb(1, pb(1, 5)))))))

func TestSparkplugSurvivesDamagedPayloads(t *testing.T) {
	random, h := rand.New(rand.NewPCG(6, 7)), newHost(t, ", labels: [t/a.0]")
	sound := []string{usualBirth, usualData, spPayload(0, 0, session(1), nested), spPayload(0, 1, byAlias(4, []byte{1, 0, 0, 0, 255}), byAlias(3, 0, pb(18, byAlias(5, nil))))}
	topics := []string{"NBIRTH/n", "NDATA/n", "NDATA/n", "DBIRTH/n/d", "DDATA/n/d", "DDATA/n/d", "DDEATH/n/d", "NDEATH/n"}
	for range 5000 {
		body := []byte(sound[random.IntN(len(sound))])
		for range random.IntN(3) {
			body[random.IntN(len(body))] = byte(random.IntN(256) >> random.IntN(5))
		}
		h.send(topics[random.IntN(len(topics))], string(body))
	}
	h.send("NDEATH/n", "")
	if len(h.stored) > 0 {
		t.Errorf("left over: %q", h.stored)
	}
}

func FuzzSparkplug(f *testing.F) {
	f.Add([]byte(usualBirth), []byte(usualData))
	f.Add([]byte(spPayload(0, 0, nested)), []byte(compressed(spPayload(0, 1, nested, byAlias(4, []byte{1, 0, 0, 0, 255})))))
	f.Fuzz(func(t *testing.T, birth, data []byte) {
		h := newHost(t, ", labels: [a]")
		for _, step := range []struct {
			topic string
			body  []byte
		}{{"NDATA/n", data}, {"NBIRTH/n", birth}, {"NDATA/n", data}, {"DBIRTH/n/d", data}, {"DDEATH/n/d", birth}} {
			h.send(step.topic, string(step.body))
		}
		h.restart()
		h.send("NDATA/n", string(data))
		h.send("NDEATH/n", "")
		if len(h.stored) > 0 {
			t.Fatalf("left over: %q", h.stored)
		}
	})
}

// usualSparkplug returns a step that takes the next of a scale's usual messages.
func usualSparkplug(tb testing.TB) func() {
	d, stored := decoder(tb, fmt.Sprintf(sparkplugRoute, "")), store{}
	take(d, stored, "spBv1.0/g/DBIRTH/n/d", usualBirth)
	publish := &mqtt.Publish{Topic: "spBv1.0/g/DDATA/n/d", Payload: slices.Clip([]byte(usualData))}
	return func() {
		if result := d.Decode(publish, now); len(result.Inputs[0].Samples) != 1 || d.Taken(stored) {
			tb.Fatal(summary(result))
		}
	}
}

func TestSparkplugDataDoesNotAllocate(t *testing.T) {
	if allocations := testing.AllocsPerRun(100, usualSparkplug(t)); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkSparkplug(b *testing.B) {
	step := usualSparkplug(b)
	b.ReportAllocs()
	for b.Loop() {
		step()
	}
}

// What a gateway has stored must open in every later version, so these bytes never change.
func TestStoredStateOpens(t *testing.T) {
	h := newHost(t, "")
	h.stored = store{
		"sparkplug/birth/g/n/d":           []byte(fromHex("12 0b 0a0174 2002 7a026b67 1005 0800")),
		"sparkplug/session/g/n":           []byte(fromHex("0000000000000007")),
		"sparkplug/held/0000000000000001": []byte(fromHex("18f67c251b9d0000") + "spBv1.0/g/DDATA/n/d\x00" + fromHex("12 06 1005 50ffff03")),
		"commands/pump":                   []byte("tele/pump/LWT"),
	}
	h.restart()
	expect(t, h.wait(0), "g/n/d: t=-1[kg] @2027-01-01T00:00:00.000Z")
	h.expect("NDEATH/n", spPayload(0, none, session(6)), "none")
	relay := shippedDecoder(t, "tasmota.yaml")
	relay.Restore(h.stored)
	expect(t, send(relay, "pump", "SWITCH_ON", ""), "cmnd/pump/POWER ON")
}
