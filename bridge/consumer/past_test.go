package consumer_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/archive"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func bookmarkFile(t *testing.T) settings.Path {
	return settings.Path(filepath.Join(t.TempDir(), "bookmarks.json"))
}

func TestALateConsumerGetsThePastThenThePresentInOrder(t *testing.T) {
	r := newRig(t, topology.Group{}, consumer.Channel{})
	r.Publish(append(consumertest.Weighings("floor1", 1, 1200), consumertest.Weighings("other", 500, 510)...)...)
	r.config.Topology.Groups = []topology.Group{{Name: "late", Partitions: 2, Bind: topology.Selection{Events: []string{"*.*.floor1.*"}}}}
	r.config.Channels["in"] = consumer.Channel{
		Group: "late", From: &archive.Start{Time: consumertest.Epoch.Add(100 * time.Second)}, BookmarkFile: bookmarkFile(t),
	}
	var got record
	_, stop := r.start(got.handle)
	for first := 1201; first < 1400; first += 10 {
		r.Publish(consumertest.Weighings("floor1", first, first+9)...)
	}
	servertest.Eventually(t, "the present", func() bool { return slices.Contains(got.of("floor1"), 1400) })
	r.Publish(consumertest.Weighings("floor1", 1401, 1401)...)
	servertest.Eventually(t, "the queue to be read", func() bool { return slices.Contains(got.of("floor1"), 1401) })
	stop()
	if !slices.Equal(got.firsts("floor1"), span(100, 1401)) || len(got.of("other")) > 0 {
		t.Fatalf("got %v, and %v", got.of("floor1"), got.of("other"))
	}

	var again record
	r.Publish(consumertest.Weighings("floor1", 1402, 1402)...)
	r.start(again.handle)
	servertest.Eventually(t, "the next message", func() bool { return slices.Contains(again.of("floor1"), 1402) })
	if slices.Min(again.of("floor1")) <= 1200 {
		t.Errorf("the past was read again: %v", again.of("floor1"))
	}
}

func TestReplayGoesOnWhereItStopped(t *testing.T) {
	r := newRig(t, topology.Group{}, consumer.Channel{BookmarkFile: bookmarkFile(t)})
	r.Publish(consumertest.Weighings("floor1", 1, 3000)...)
	var got record
	kit := r.kit()
	servertest.Must(t, consumer.Handle(kit, "in", got.handle))
	interrupted, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	_, err := kit.Replay(interrupted, "in", archive.Start{Offset: 10}, func(progress archive.Progress) {
		if progress.Read >= 1000 {
			interrupt()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("the interrupted replay returned %v", err)
	}
	progress, err := kit.Replay(t.Context(), "in", archive.Start{Offset: 10}, nil)
	if err != nil || !progress.Resumed || progress.Next != 3000 || !slices.Equal(got.of("floor1"), span(11, 3000)) {
		t.Fatalf("%+v, %v; got %d messages", progress, err, len(got.of("floor1")))
	}
	for _, beyond := range []archive.Start{{Offset: 5000}, {Time: message.TimeOf(time.Now().Add(24 * time.Hour))}} {
		if progress, err := kit.Replay(t.Context(), "in", beyond, nil); err != nil || progress.Read != 0 {
			t.Errorf("from %s: %+v, %v", beyond, progress, err)
		}
	}
}

// A replay's batches are always full, where a queue's depend on timing.
func TestABatchThatNeverFitsTheTimeoutIsHandledInParts(t *testing.T) {
	const count, fitting = 16, 4
	r := newRig(t, topology.Group{}, consumer.Channel{Timeout: 50 * time.Millisecond, BookmarkFile: bookmarkFile(t)})
	r.Publish(consumertest.Weighings("floor1", 1, count)...)
	var got record
	kit := r.kit()
	servertest.Must(t, consumer.HandleBatch(kit, "in", func(ctx context.Context, batch []weighing) error {
		if len(batch) > fitting {
			<-ctx.Done()
			return consumer.Unavailable(ctx.Err()) // As an SQL handler's error is marked.
		}
		for _, one := range batch {
			_ = got.handle(ctx, one)
		}
		return nil
	}))
	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
	defer cancel()
	if _, err := kit.Replay(ctx, "in", archive.Start{}, nil); err != nil || !slices.Equal(got.of("floor1"), span(1, count)) {
		t.Errorf("handled %v, %v", got.of("floor1"), err)
	}
}

func TestReplayOfAnEmptyArchiveEnds(t *testing.T) {
	r := newRig(t, topology.Group{}, consumer.Channel{BookmarkFile: bookmarkFile(t)})
	kit := r.kit()
	servertest.Must(t, consumer.Handle(kit, "in", failSecond))
	if progress, err := kit.Replay(t.Context(), "in", archive.Start{}, nil); err != nil || progress != (archive.Progress{}) {
		t.Errorf("%+v, %v", progress, err)
	}
}
