// Package archive reads the past from the stream of events and aggregates.
package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

const (
	headerOffset = "x-stream-offset"
	batchSize    = 1000
	// clockMargin allows for gateway clocks that are ahead: the stream is indexed by arrival.
	clockMargin = time.Hour
	// An empty stream says nothing, so it is told from a slow one by its count and this wait.
	emptyWait = 3 * time.Second
	stallWait = time.Minute
)

var errStalled = errors.New("the archive stopped delivering")

// Progress is how far a reading has come.
type Progress struct {
	// Read of Total messages are behind it. Selected is how many of those were passed on.
	Read, Total, Selected int64
	// Next is the offset at which it would go on.
	Next int64
	// Resumed is set if it began at a bookmark.
	Resumed bool
	// Expired is how many messages from the wanted offset on were no longer kept.
	Expired int64
}

// Reader reads from a start to where the archive ends when Read is called.
type Reader struct {
	From   Start
	Select topology.Selection
	// Bookmarks and Name say where the reader notes its place after each batch.
	Bookmarks Bookmarks
	Name      string
	// Report, if set, is called at the start and after each batch.
	Report func(Progress)
}

// Read passes the selected messages to handle, in order and in batches. It goes on from its
// bookmark if there is one, so after an interruption the last batch may come again.
func (r Reader) Read(ctx context.Context, conn *link.Conn, handle func([]amqp.Delivery) error) (Progress, error) {
	progress, err := r.plan(ctx, conn)
	if err != nil || progress.Total == 0 {
		return progress, err
	}
	channel, err := conn.Channel()
	if err != nil {
		return progress, err
	}
	defer func() { _ = channel.Close() }()
	deliveries, err := consume(channel, "read", 2*batchSize, amqp.Table{headerOffset: progress.Next})
	if err != nil {
		return progress, err
	}
	for end := progress.Next + progress.Total; progress.Next < end; {
		r.report(progress)
		batch, err := receive(ctx, deliveries, end)
		if err != nil {
			return progress, err
		}
		last := batch[len(batch)-1]
		batch = slices.DeleteFunc(batch, r.passesOver)
		if len(batch) > 0 {
			if err := handle(batch); err != nil {
				return progress, err
			}
		}
		progress.Next = relay.Integer(&last, headerOffset) + 1
		progress.Read = progress.Total - max(end-progress.Next, 0)
		progress.Selected += int64(len(batch))
		if err := r.Bookmarks.Save(context.WithoutCancel(ctx), r.Name, progress.Next); err != nil {
			return progress, fmt.Errorf("save the bookmark: %w", err)
		}
		if err := last.Ack(true); err != nil {
			return progress, err
		}
	}
	r.report(progress)
	return progress, nil
}

func (r Reader) report(progress Progress) {
	if r.Report != nil {
		r.Report(progress)
	}
}

func (r Reader) plan(ctx context.Context, conn *link.Conn) (Progress, error) {
	bookmark, err := r.Bookmarks.Load(ctx, r.Name)
	if err != nil {
		return Progress{}, fmt.Errorf("load the bookmark: %w", err)
	}
	from := r.From
	if bookmark > 0 {
		from = Start{Offset: bookmark}
	}
	first, end, err := survey(ctx, conn, from)
	if err == nil && bookmark > end {
		return Progress{}, fmt.Errorf("the bookmark %q is at offset %d, but the archive ends at %d, so it is not the one "+
			"that was being read; start from another offset or time", r.Name, bookmark, end)
	}
	progress := Progress{Next: first, Total: end - first, Resumed: bookmark > 0}
	if from.Offset > 0 {
		progress.Expired = max(first-from.Offset, 0)
	}
	return progress, err
}

func (r Reader) passesOver(delivery amqp.Delivery) bool {
	if !r.Select.Matches(delivery.Exchange, delivery.RoutingKey) {
		return true
	}
	var body struct {
		Time message.Time `json:"time"`
	}
	return r.From.Time != 0 && json.Unmarshal(delivery.Body, &body) == nil && body.Time < r.From.Time
}

// Count tells how many messages the archive holds.
func Count(ctx context.Context, conn *link.Conn) (int64, error) {
	first, end, err := survey(ctx, conn, Start{})
	return end - first, err
}

// survey finds the offset of the first message at or after from, and the offset after the last
// message. AMQP has no call for either, so it asks for both and sees what comes.
func survey(ctx context.Context, conn *link.Conn, from Start) (first, end int64, err error) {
	channel, err := conn.Channel()
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = channel.Close() }()
	position := amqp.Table{headerOffset: from.Offset}
	if from.Time != 0 {
		position[headerOffset] = from.Time.Add(-clockMargin).Std()
	}
	starting, err := consume(channel, "first", 1, position)
	if err != nil {
		return 0, 0, err
	}
	if end, err = findEnd(ctx, channel); err != nil {
		return 0, 0, err
	}
	// The channel serves its consumers in turn, so the first has had its answer by now, if it gets one.
	if err := channel.Cancel("first", false); err != nil {
		return 0, 0, err
	}
	first = end
	for delivery := range starting {
		first = min(first, relay.Integer(&delivery, headerOffset))
	}
	return first, end, closedError(channel)
}

// findEnd reads the stream's last chunk. The broker sends all of it before it answers the cancel.
func findEnd(ctx context.Context, channel *amqp.Channel) (end int64, err error) {
	const largestChunk = 65535
	deliveries, err := consume(channel, "last", largestChunk, amqp.Table{headerOffset: "last"})
	if err != nil {
		return 0, err
	}
	delivery, err := next(ctx, deliveries, emptyWait)
	if errors.Is(err, errStalled) {
		var stream amqp.Queue
		if stream, err = channel.QueueDeclarePassive(topology.QueueArchive, true, false, false, false, nil); err != nil {
			return 0, err
		}
		wait := stallWait
		if stream.Messages == 0 {
			wait = emptyWait / 10
		}
		if delivery, err = next(ctx, deliveries, wait); errors.Is(err, errStalled) && stream.Messages == 0 {
			return 0, nil
		}
	}
	if err == nil {
		err = channel.Cancel("last", false)
	}
	if err != nil {
		return 0, err
	}
	for later := range deliveries {
		delivery = later
	}
	return relay.Integer(&delivery, headerOffset) + 1, closedError(channel)
}

func closedError(channel *amqp.Channel) error {
	if channel.IsClosed() {
		return amqp.ErrClosed
	}
	return nil
}

func consume(channel *amqp.Channel, tag string, prefetch int, position amqp.Table) (<-chan amqp.Delivery, error) {
	if err := channel.Qos(prefetch, 0, false); err != nil {
		return nil, err
	}
	deliveries, err := channel.Consume(topology.QueueArchive, tag, false, false, false, false, position)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", topology.QueueArchive, err)
	}
	return deliveries, nil
}

// receive gives a full batch, or what is left before end.
func receive(ctx context.Context, deliveries <-chan amqp.Delivery, end int64) ([]amqp.Delivery, error) {
	batch := make([]amqp.Delivery, 0, batchSize)
	for {
		delivery, err := next(ctx, deliveries, stallWait)
		if err != nil {
			return nil, err
		}
		batch = append(batch, delivery)
		if len(batch) == batchSize || relay.Integer(&delivery, headerOffset)+1 >= end {
			return batch, nil
		}
	}
}

func next(ctx context.Context, deliveries <-chan amqp.Delivery, wait time.Duration) (amqp.Delivery, error) {
	select {
	case delivery, open := <-deliveries:
		if !open {
			return delivery, amqp.ErrClosed
		}
		return delivery, nil
	case <-time.After(wait):
		return amqp.Delivery{}, errStalled
	case <-ctx.Done():
		return amqp.Delivery{}, context.Cause(ctx)
	}
}
