package status

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/commands"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/command"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
	"github.com/weighbridge-io/weighbridge/edge/source"
)

// newBoard has real parts, of which none runs. Its devices are d0 to d9.
func newBoard(t *testing.T) *Board {
	log := slog.New(slog.DiscardHandler)
	store, recovered, err := buffer.Open(buffer.Options{Dir: t.TempDir(), UnsafeNoSync: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	plan := pipeline.Plan{Settings: func(string, string) aggregate.Settings { return aggregate.Settings{} }, Declared: map[string]bool{}}
	for i := range 10 {
		plan.Declared[fmt.Sprint("d", i)] = true
	}
	parts := Parts{Feed: NewFeed(), Buffer: store, Uplink: uplink.New(uplink.Options{Store: store, Log: log}), Receiver: commands.NewReceiver(commands.Options{Log: log})}
	if parts.Pipeline, err = pipeline.New(pipeline.Options{Buffer: store, Recovered: recovered, Plan: plan, Observer: parts.Feed, Log: log}); err != nil {
		t.Fatal(err)
	}
	if parts.Runner, err = command.New(command.Options{Pipeline: parts.Pipeline}); err != nil {
		t.Fatal(err)
	}
	return NewBoard(parts)
}

// start runs a part until the test ends, or until stop is called.
func start(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestHealthFollowsCommitsAndIdlenessWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board := newBoard(t)
		stopCommitting := start(t, board.parts.Pipeline.Run)
		start(t, board.Run)
		time.Sleep(time.Minute)
		commits := board.parts.Buffer.Stats().Commits
		time.Sleep(time.Hour)
		if written := board.parts.Buffer.Stats().Commits - commits; !board.Healthy() || !board.Ready() || written > 0 {
			t.Errorf("idle with no uplink: healthy %t, ready %t, %d commits written", board.Healthy(), board.Ready(), written)
		}
		stopCommitting()
		time.Sleep(stuckAfter + 2*roundInterval)
		if board.Healthy() || board.Ready() {
			t.Error("it is still healthy or ready, though nothing commits")
		}
		start(t, board.parts.Pipeline.Run)
		time.Sleep(2 * roundInterval)
		if !board.Healthy() {
			t.Error("it has not recovered")
		}
	})
}

func TestWatchesAreBoundedAndEndByThemselves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board := newBoard(t)
		start(t, board.Run)
		for i := range maxWatches + 1 {
			if _, err := board.Watch(Look{Device: fmt.Sprint("d", i)}); errors.Is(err, ErrTooManyWatches) != (i == maxWatches) {
				t.Fatalf("watch %d: %v", i, err)
			}
		}
		sink := board.parts.Pipeline.Sink("test", "t/")
		for i := range int64(keptPoints + 5) {
			sample := message.Sample{Channels: []message.Channel{{Name: "weight", Value: message.Decimal{Coef: i}}}}
			sink.Deliver(&input.Delivery{Inputs: []input.Input{{Device: "d0", Samples: []message.Sample{sample}}}})
		}
		trace, _ := board.Watch(Look{Device: "d0"})
		if len(trace.Values) != keptPoints || trace.Values[0].String() != "5" {
			t.Errorf("got %d values from %s", len(trace.Values), trace.Values[0])
		}
		if again, _ := board.Watch(Look{Device: "d0", After: trace.Next}); len(again.Values) > 0 {
			t.Errorf("%d values came twice", len(again.Values))
		}
		time.Sleep(watchLease + roundInterval)
		if board.parts.Feed.isWatched("d0") {
			t.Error("it still records with nobody looking")
		}
	})
}

func TestHealthIsReportedOnTimeAndOnChanges(t *testing.T) {
	var told healthKey
	var sent []int
	for second := 1; second < 120; second += 5 {
		report := &Report{Uplink: uplink.Status{State: uplink.StateUp, Connects: 1}}
		if second > 40 {
			report.Problems = []message.Problem{{Code: "disk_full", Text: fmt.Sprint("for ", second)}}
		}
		if second > 90 {
			report.Uplink.Connects++
		} else if second > 75 {
			report.Uplink.State = uplink.StateDown
		}
		if next := healthOf(report, uint64(second/100), time.Duration(second)*time.Second); next.isDueAfter(told) {
			told = next
			sent = append(sent, second)
		}
	}
	if fmt.Sprint(sent) != "[1 31 41 71 91 101]" {
		t.Errorf("sent at %v", sent)
	}
}

func TestForecasts(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		age       time.Duration
		confirmed uint64
		want      string
	}{{time.Second, 1000, ""}, {time.Minute, 0, "full in 90"}, {time.Minute, 3000, "drained in 25"}} {
		report := &Report{Time: message.TimeOf(now), Buffer: buffer.Stats{Count: 5000, Capacity: 1000, Flows: []buffer.FlowStats{{Oldest: now.Add(-c.age)}}}}
		trend, got := history{{}}.trend(report, mark{at: 10 * time.Second, stored: 1000, confirmed: c.confirmed, bytes: 100}), ""
		if trend.FullSeconds != nil {
			got += fmt.Sprint("full in ", *trend.FullSeconds)
		}
		if trend.DrainedSeconds != nil {
			got += fmt.Sprint("drained in ", *trend.DrainedSeconds)
		}
		if got != c.want || trend.Stored != 100 {
			t.Errorf("got %q at %v a second, want %q at 100", got, trend.Stored, c.want)
		}
	}
}

func TestOneCodeShowsOnceButEachScaleShows(t *testing.T) {
	down := []message.Problem{{Code: "down", Text: "down"}}
	got := problemsOf(&Report{
		Healthy: true, Uplink: uplink.Status{Problems: down}, Commands: commands.Status{Problems: down},
		Status: source.Status{Problems: []message.Problem{{Code: "scale_silent", Text: "Scale a: silent"}, {Code: "scale_silent", Text: "Scale b: silent"}}},
	})
	if len(got) != 3 || got[2].Text != "Scale b: silent" {
		t.Errorf("got %v", got)
	}
}

func describeData(kind message.Type, data string) Event {
	feed := NewFeed()
	feed.Message(&message.Envelope{Type: kind}, []byte(`{"id":"1","data":`+data+`}`))
	events, invalid := feed.recent(1)
	return append(events, invalid...)[0]
}

func TestEventsInWords(t *testing.T) {
	long := strings.Repeat("1,", keptDataBytes)
	for _, c := range [][3]string{
		{"WEIGHT_MEASURED", `{"net":12.340,"tare":1.200,"unit":"kg","curve":{"values":[` + long + `1]}}`, "net 12.340 kg, tare 1.200"},
		{"COMMAND_RESULT", `{"command":"c","status":"rejected","reason":"in motion"}`, "rejected, in motion"},
		{"DOOR_OPENED", `{"unit":7,"by":"a \"b\""}`, `unit 7, by a "b"`},
	} {
		if got := describeData(message.Type(c[0]), c[1]).Text; got != c[2] {
			t.Errorf("got %q, want %q", got, c[2])
		}
	}
	cut := describeData(message.TypeInvalidMessage, `{"topic":"t","reason":"r","payload":"`+long+`"}`)
	if cut.Text != "r" || !strings.HasPrefix(cut.Payload, "1,1,") || !strings.HasSuffix(cut.Payload, "…") {
		t.Errorf("got %+v", cut)
	}
}

func FuzzAnyDataIsDescribedAndPrintable(f *testing.F) {
	f.Add(`{"a":[1,{"b":null}],"c":"\u001b[2J","d":-`)
	f.Add("\xff\u202e\r\n")
	f.Fuzz(func(t *testing.T, data string) {
		text := printable.Text(describeData(message.TypeAlarmRaised, data).Text + data)
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Errorf("%q is not printable", text)
		}
	})
}

func TestTheFeedMakesNoGarbage(t *testing.T) {
	feed, envelope, body := NewFeed(), &message.Envelope{Type: message.TypeWeightMeasured}, []byte(`{"id":"1","data":{"net":1}}`)
	round := func() {
		for range keptEvents {
			feed.Message(envelope, body)
		}
	}
	if allocations := testing.AllocsPerRun(5, round); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
