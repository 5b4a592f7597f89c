package control

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
)

// Store is a buffer as the terminal commands use it: through a Client, or WithoutAgent.
type Store interface {
	Stats(context.Context) (buffer.Stats, error)
	// Each passes the selected messages to take, until that fails.
	Each(ctx context.Context, selection Selection, take func(*Stored) error) error
	// Settle returns how many messages it has moved or deleted.
	Settle(context.Context, Settlement) (int, error)
}

// Selection chooses stored messages. Its zero value chooses all that wait.
type Selection struct {
	SetAside bool `json:"setaside"`
	// Held chooses those that were made under a former name of the gateway.
	Held     bool   `json:"held"`
	Exchange string `json:"exchange"`
	Limit    int    `json:"limit"`
}

// Settlement sends or deletes all held messages, or else set-aside ones. No Numbers means all.
type Settlement struct {
	Discard bool     `json:"discard"`
	Held    bool     `json:"held"`
	Numbers []uint64 `json:"numbers"`
}

// Stored is a message in the buffer.
type Stored struct {
	// Number, Time and Reason are set for one that was set aside.
	Number uint64    `json:"number,omitempty"`
	Time   time.Time `json:"setaside,omitzero"`
	Reason string    `json:"reason,omitempty"`

	Exchange    string            `json:"exchange"`
	Key         string            `json:"key"`
	ID          string            `json:"id"`
	Type        message.Type      `json:"type,omitempty"`
	ContentType string            `json:"contenttype,omitempty"`
	Headers     map[string]string `json:"headers,omitempty"`
	// Body is exact, and has Size bytes. Encoding is "base64" if it is not UTF-8.
	Size     int    `json:"size"`
	Body     string `json:"body"`
	Encoding string `json:"encoding,omitempty"`
}

func storedOf(parcel *message.Parcel) Stored {
	stored := Stored{Exchange: parcel.Exchange, Key: parcel.Key, ID: parcel.ID, Type: parcel.Type, ContentType: parcel.ContentType}
	stored.Size = len(parcel.Body)
	stored.Body, stored.Encoding = message.PayloadText(parcel.Body)
	if len(parcel.Headers) > 0 {
		stored.Headers = map[string]string{}
	}
	for _, header := range parcel.Headers {
		stored.Headers[header.Name] = header.Value
	}
	return stored
}

// WithoutAgent opens the buffer itself for use. It first becomes the folder's owner, so that the
// agent can use the files afterwards.
func WithoutAgent(options buffer.Options, use func(Store) error) error {
	if err := actAsOwner(options.Dir); err != nil {
		return err
	}
	opened, _, err := buffer.Open(options)
	if err != nil {
		return err
	}
	return errors.Join(use(openStore{opened}), opened.Close())
}

// openStore is the Store of a buffer that this process has open.
type openStore struct{ buffer *buffer.Buffer }

func (s openStore) Stats(context.Context) (buffer.Stats, error) { return s.buffer.Stats(), nil }

func (s openStore) Settle(_ context.Context, settlement Settlement) (count int, err error) {
	switch {
	case settlement.Held && settlement.Discard:
		count, err = s.buffer.DiscardHeld()
	case settlement.Held:
		count, err = s.buffer.SendHeld()
	case settlement.Discard:
		count, err = s.buffer.DiscardSetAside(settlement.Numbers...)
	default:
		count, err = s.buffer.RetrySetAside(settlement.Numbers...)
	}
	if err != nil && count > 0 {
		err = fmt.Errorf("%d were done, but: %w", count, err)
	}
	return count, err
}

func (s openStore) Each(ctx context.Context, selection Selection, take func(*Stored) error) error {
	messages, count := s.waiting(selection.Exchange), 0
	if selection.SetAside {
		messages = s.setAside()
	} else if selection.Held {
		messages = s.held
	}
	for stored, err := range messages {
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		if selection.Exchange != "" && stored.Exchange != selection.Exchange {
			continue
		}
		count++
		if err := take(&stored); err != nil || count == selection.Limit {
			return err
		}
	}
	return nil
}

func (s openStore) waiting(exchange string) iter.Seq2[Stored, error] {
	return func(yield func(Stored, error) bool) {
		for _, flow := range s.buffer.Stats().Flows {
			if exchange != "" && flow.Exchange != exchange {
				continue
			}
			for stored, err := range s.buffer.Parcels(flow.Exchange) {
				if !yield(storedOf(&stored.Parcel), err) {
					return
				}
			}
		}
	}
}

func (s openStore) held(yield func(Stored, error) bool) {
	for stored, err := range s.buffer.HeldParcels() {
		if !yield(storedOf(&stored.Parcel), err) {
			return
		}
	}
}

func (s openStore) setAside() iter.Seq2[Stored, error] {
	return func(yield func(Stored, error) bool) {
		for aside, err := range s.buffer.SetAsideParcels() {
			stored := storedOf(&aside.Parcel)
			stored.Number = aside.Number
			stored.Time, stored.Reason = aside.Time, aside.Reason
			if !yield(stored, err) {
				return
			}
		}
	}
}
