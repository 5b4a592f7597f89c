package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/archive"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
)

var (
	// ErrStopped is within the error of Kit.Run when the strategy Stop has ended it.
	ErrStopped = errors.New("stopped by a message that cannot be handled")

	errUnavailable = errors.New("paused")
	errPermanent   = errors.New("not retried")
	errTimeout     = errors.New("the handler took longer than the channel's timeout")
)

// Unavailable marks a handler's error as none of the message's fault, such as a service that is
// down. The channel pauses and tries the same messages until they succeed; no attempt is counted.
func Unavailable(err error) error { return fmt.Errorf("%w: %w", errUnavailable, err) }

// Permanent marks a handler's error as one that no retry would mend.
func Permanent(err error) error { return fmt.Errorf("%w: %w", errPermanent, err) }

// Handle gives a channel a handler of single messages. A message is acknowledged once the handler
// has returned nil, and may come more than once.
//
// D is a type of package message, a struct of the caller's whose Type method names a device's own
// event, Forwarded, or message.Data for all. Messages of other types are counted and passed over.
// The partitions of an ordered group call the handler side by side.
func Handle[D message.Data](kit *Kit, channel string, handle func(context.Context, Message[D]) error) error {
	added, err := register[D](kit, channel)
	if err == nil {
		added.config.Batch = 1
		added.handle = func(ctx context.Context, batch []Any) error { return handle(ctx, typed[D](batch)[0]) }
	}
	return err
}

// HandleBatch is Handle for all the messages that are waiting, up to the channel's batch size.
// A batch that fails is tried again in halves, until the message at fault stands alone.
func HandleBatch[D message.Data](kit *Kit, channel string, handle func(context.Context, []Message[D]) error) error {
	added, err := register[D](kit, channel)
	if err == nil {
		added.handle = func(ctx context.Context, batch []Any) error { return handle(ctx, typed[D](batch)) }
	}
	return err
}

func register[D message.Data](kit *Kit, name string) (*channel, error) {
	config, mapped := kit.config.Channels[name]
	kind := reflect.TypeFor[D]()
	isOtherInterface := kind.Kind() == reflect.Interface && kind != reflect.TypeFor[message.Data]()
	switch {
	case !mapped:
		return nil, fmt.Errorf("channel %q is not mapped to a group under channels, which has: %s",
			name, strings.Join(slices.Sorted(maps.Keys(kit.config.Channels)), ", "))
	case kit.channels[name] != nil:
		return nil, fmt.Errorf("channel %q has a handler already", name)
	case kind.Kind() == reflect.Pointer || isOtherInterface:
		return nil, fmt.Errorf("channel %q: the handler's data must be a struct or message.Data, not %s", name, kind)
	}
	group, _ := kit.config.Topology.Group(config.Group)
	log := kit.log.With("channel", name)
	added := &channel{name: name, config: config.withDefaults(), group: group, narrow: narrow[D], log: log, once: logonce.New(log)}
	if config.BookmarkFile != "" {
		added.bookmarks = &archive.BookmarkFile{Path: string(config.BookmarkFile)}
	}
	kit.channels[name] = added
	return added, nil
}

// typed converts messages that narrow has accepted.
func typed[D message.Data](batch []Any) []Message[D] {
	messages := make([]Message[D], len(batch))
	for i, one := range batch {
		data, _ := one.Data.(D)
		messages[i] = Message[D]{
			Envelope: one.Envelope, Gateway: one.Gateway, Data: data, RawData: one.RawData, RoutingKey: one.RoutingKey, Reused: one.Reused,
		}
	}
	return messages
}
