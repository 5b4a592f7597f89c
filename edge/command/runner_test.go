package command_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/commands"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/command"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

// scaleDelay is how long the test's scales take for a command.
const scaleDelay = 3 * time.Second

// rig is a Runner with the scales "a" and "b" and the MQTT device "m", in virtual time.
type rig struct {
	*command.Runner
	start time.Time
	stop  func()

	mu        sync.Mutex
	listening bool
	// sent and answers have "id@second" and "id status@second".
	sent, answers []string
}

func (r *rig) note(list *[]string, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, fmt.Sprintf("%s@%.0f", text, time.Since(r.start).Seconds()))
}

func (r *rig) Command(_ context.Context, device string, asked message.Command) (*message.CommandResult, bool) {
	if device == "a" || device == "b" {
		r.note(&r.sent, asked.ID)
		time.Sleep(scaleDelay)
		return &message.CommandResult{Status: message.StatusDone}, true
	}
	r.mu.Lock()
	listening := r.listening
	r.mu.Unlock()
	if listening {
		r.note(&r.sent, device)
	}
	return nil, listening
}

func (*rig) Message(*message.Envelope, []byte) {}
func (*rig) Sample(string, *message.Sample)    {}
func (*rig) Frame(string, []byte, string)      {}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func startRig(t *testing.T, dir string) *rig {
	r := &rig{start: time.Now()}
	store, recovered, err := buffer.Open(buffer.Options{Dir: dir, UnsafeNoSync: true})
	must(t, err)
	flow, err := pipeline.New(pipeline.Options{
		Buffer: store, Recovered: recovered, Observer: r, Log: slog.New(slog.DiscardHandler),
		Plan: pipeline.Plan{
			Settings: func(string, string) aggregate.Settings { return aggregate.Settings{} },
			Owners:   map[string]string{"a": "scales", "b": "scales"}, Declared: map[string]bool{"a": true, "b": true, "m": true},
		},
	})
	must(t, err)
	r.Runner, err = command.New(command.Options{Pipeline: flow, Sources: r, SendNow: func(reply message.Parcel) {
		var event message.Event[message.CommandResult]
		must(t, json.Unmarshal(reply.Body, &event))
		r.note(&r.answers, reply.CorrelationID+" "+string(event.Data.Status))
	}})
	must(t, err)
	run := func(part func(context.Context) error) (stop func()) {
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { must(t, part(ctx)) })
		return func() { cancel(); running.Wait() }
	}
	stopFlow, stopRunner := run(flow.Run), run(r.Run)
	r.stop = sync.OnceFunc(func() { stopRunner(); stopFlow(); must(t, store.Close()) })
	t.Cleanup(r.stop)
	return r
}

func (r *rig) submit(device, id string, kind message.Type, life time.Duration) {
	r.Submit(commands.Request{
		Device: device, Command: message.Command{ID: id, Type: kind}, Deadline: time.Now().Add(life), ReplyTo: "asker", CorrelationID: id,
	})
	synctest.Wait()
}

func (r *rig) expect(t *testing.T, sent, answers string) {
	t.Helper()
	time.Sleep(5 * time.Minute)
	r.mu.Lock()
	defer r.mu.Unlock()
	slices.Sort(r.answers)
	if gotSent, gotAnswers := strings.Join(r.sent, ", "), strings.Join(r.answers, ", "); gotSent != sent || gotAnswers != answers {
		t.Errorf("sent %q and answered %q\nwant %q and %q", gotSent, gotAnswers, sent, answers)
	}
	r.sent, r.answers, r.start = nil, nil, time.Now()
}

func TestOneAtATimeForEachDeviceAndNeverStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, t.TempDir())
		r.submit("a", "a1", message.CommandTare, time.Minute)
		r.submit("a", "a2", message.CommandZero, time.Second)
		r.submit("a", "a3", message.CommandZero, time.Minute)
		r.submit("a", "a1", message.CommandTare, time.Minute)
		r.submit("b", "b1", message.CommandTare, time.Minute)
		r.expect(t, "a1@0, b1@0, a3@3", "a1 done@3, a1 done@3, a2 expired@1, a3 done@6, b1 done@3")
	})
}

func TestMQTTDeviceIsAwaitedOnlyWhileTheCommandIsFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, t.TempDir())
		r.submit("stranger", "s1", "OPEN", time.Minute)
		r.submit("m", "m1", "OPEN", 5*time.Second)
		r.submit("m", "m2", "OPEN", 10*time.Second)
		time.Sleep(7 * time.Second)
		r.mu.Lock()
		r.listening = true
		r.mu.Unlock()
		r.expect(t, "m@7", "m1 expired@5, m2 unknown@12, s1 rejected@0")
	})
}

func TestPollingDoesNotPushOutATaresResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := startRig(t, dir)
		r.submit("a", "tare", message.CommandTare, time.Minute)
		r.expect(t, "tare@0", "tare done@3")
		for n := range 1500 {
			body := fmt.Sprintf(`{"id":"poll-%d","type":"READ_STATE","time":%q}`, n, message.TimeOf(time.Now()))
			if result, err := r.Do(t.Context(), "a", []byte(body)); err != nil || result.State == nil {
				t.Fatalf("got %+v, %v", result, err)
			}
		}
		r.stop()

		r = startRig(t, dir)
		r.submit("a", "tare", message.CommandTare, time.Minute)
		r.expect(t, "", "tare done@0")
	})
}

func TestANameThatNoDeviceCanHaveIsRejectedWithoutARecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, t.TempDir())
		r.listening = true
		body := fmt.Appendf(nil, `{"id":"x","type":"OPEN","time":%q}`, message.TimeOf(time.Now()))
		for _, name := range []string{"", "a\x00b", "a\n", "\xff", strings.Repeat(".", message.MaxDeviceBytes)} {
			if result, err := r.Do(t.Context(), name, body); err != nil || result.Status != message.StatusRejected {
				t.Errorf("%q gave %+v, %v", name, result, err)
			}
		}
		r.expect(t, "", "")
	})
}

func TestStopAnswersWhatIsStillWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, t.TempDir())
		r.listening = true
		r.submit("m", "m1", "OPEN", time.Minute)
		r.submit("m", "m2", "OPEN", time.Minute)
		r.stop()
		r.expect(t, "m@0", "m1 unknown@0, m2 expired@0")
	})
}

func TestAnIDThatReturnsWithAnotherCommandIsRejected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := startRig(t, dir)
		start := func(data string) message.CommandResult {
			body := fmt.Sprintf(`{"id":"x","type":"START_ORDER","time":%q,"data":%s}`, message.TimeOf(time.Now()), data)
			result, err := r.Do(t.Context(), "a", []byte(body))
			must(t, err)
			return result
		}
		first := start(`{"order":"A"}`)
		r.stop()
		r = startRig(t, dir)
		same, other := start(`{ "order": "A" }`), start(`{"order":"B"}`)
		if first.Status != message.StatusDone || same.Status != message.StatusDone || !strings.Contains(other.Reason, "already used") {
			t.Errorf("got %v, %v and %v", first, same, other)
		}
		r.submit("a", "y", message.CommandTare, time.Minute)
		r.submit("a", "y", message.CommandZero, time.Minute)
		r.expect(t, "y@0", "y done@3, y rejected@0")
	})
}
