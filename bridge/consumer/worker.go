package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/link"
)

// worker takes one queue's or the archive's messages to their ends, in order.
type worker struct {
	*channel
	// Waits end with open, and the handler's calls with draining.
	open, draining context.Context
	// outlet is nil in a replay, which only logs what it cannot handle.
	outlet *outlet
	// fromQueue is set where messages need acknowledging.
	fromQueue bool
	// inPlace makes a retry wait here, and all later messages with it.
	inPlace bool
	// release gives the unacknowledged messages back to the broker.
	release func()
	// holding is nil where the broker has no timeout on what we hold, as in the archive.
	holding *holding
}

// process settles each message of the batch. After an error, the rest are left to the broker.
func (w worker) process(batch []*item) error {
	if err := w.holding.admit(batch); err != nil {
		return err
	}
	switch err := w.attempt(batch); {
	case err == nil:
	case w.interrupted(err):
		return err
	case errors.Is(err, errTimeout):
		w.once.Fail("timeout", "a batch is tried again in parts; if that keeps happening, lower batch or raise timeout", err)
		// One message goes first, so that a database that hangs pauses the channel without more splitting.
		return w.processParts(batch[:1], batch[1:1+len(batch)/2], batch[1+len(batch)/2:])
	case len(batch) > 1:
		return w.processParts(batch[:len(batch)/2], batch[len(batch)/2:])
	default:
		if err := w.retry(batch[0], err); err != nil {
			return err
		}
	}
	for _, one := range batch {
		if one.unreadable != nil {
			if err := w.moveToInvalid(one); err != nil {
				return err
			}
		} else if !one.wanted {
			w.counts.otherTypes.Add(1)
		}
	}
	return w.acknowledge(batch)
}

func (w worker) processParts(parts ...[]*item) error {
	for _, part := range parts {
		if len(part) == 0 {
			continue
		}
		if err := w.process(part); err != nil {
			return err
		}
	}
	return nil
}

// interrupted tells an error that came of the shutdown or a lost connection from a message's own.
func (w worker) interrupted(err error) bool {
	return errors.Is(err, errUnavailable) || w.draining.Err() != nil
}

// attempt hands the wanted messages to the handler, and waits out any outage of what that needs.
func (w worker) attempt(batch []*item) error {
	messages := make([]Any, 0, len(batch))
	for _, one := range batch {
		if one.wanted {
			messages = append(messages, one.message)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	try := func() error { return w.call(w.draining, messages) }
	err := try()
	if errors.Is(err, errUnavailable) {
		// Each time that the broker takes messages back counts toward their delivery limit. So in
		// a long outage they go back once, and our copies serve to find its end.
		defer time.AfterFunc(w.config.MaxHold, w.release).Stop()
		err = w.waitOut(w.open, err, try)
	}
	if err == nil {
		w.counts.handled.Add(uint64(len(messages)))
	}
	return err
}

// retry deals with one message whose handler has just failed.
func (w worker) retry(one *item, cause error) error {
	delays := w.group.Delays()
	attempts := max(relay.Integer(&one.delivery, relay.HeaderAttempts), 0) + 1
	for ; attempts <= int64(len(delays)) && !errors.Is(cause, errPermanent); attempts++ {
		delay := delays[attempts-1]
		w.counts.retried.Add(1)
		w.once.Fail("retry", "a message failed, and will be retried", cause)
		if !w.inPlace {
			return w.move(one, relay.Copy(&one.delivery, w.group.Retry(delay)).Note(w.failure(attempts, cause)))
		}
		w.holding.waited()
		if !sleep(w.open, delay) {
			return context.Cause(w.open)
		}
		if cause = w.attempt([]*item{one}); cause == nil || w.interrupted(cause) {
			return cause
		}
	}
	return w.giveUp(one, attempts, cause)
}

func (w worker) giveUp(one *item, attempts int64, cause error) error {
	about := []any{"id", one.message.ID, "key", one.delivery.RoutingKey, "attempts", attempts, "error", cause}
	switch {
	case w.config.OnFailure == Stop:
		return fmt.Errorf("%w: id %s, key %s: %w", ErrStopped, one.message.ID, one.delivery.RoutingKey, cause)
	case w.config.OnFailure == Skip || w.outlet == nil:
		w.log.Error("skipped a message that cannot be handled", about...)
		w.counts.skipped.Add(1)
		return nil
	}
	if err := w.move(one, relay.Copy(&one.delivery, w.group.Dead()).Note(w.failure(attempts, cause))); err != nil {
		return err
	}
	w.log.Error("dead-lettered a message; see `weighbridge-backend dead list`", about...)
	w.counts.deadLettered.Add(1)
	return nil
}

func (w worker) moveToInvalid(one *item) error {
	if w.outlet != nil {
		letter, err := relay.Invalid(&one.delivery, w.failure(1, one.unreadable))
		if err == nil {
			err = w.move(one, letter)
		}
		if err != nil {
			return err
		}
	}
	w.once.Fail("invalid", "a message cannot be read; see `weighbridge-backend dead list`", one.unreadable)
	w.counts.invalid.Add(1)
	return nil
}

func (w worker) failure(attempts int64, cause error) relay.Failure {
	return relay.Failure{Group: w.group.Name, Attempts: attempts, Reason: cause.Error(), At: time.Now()}
}

// move returns nil once the broker has the letter. If the broker will not have it, it is made to
// dead-letter the original instead, which needs no right and no room for a note.
func (w worker) move(one *item, letter relay.Letter) error {
	var backoff link.Backoff
	for {
		refused, err := w.outlet.publish(w.draining, letter)
		if err == nil {
			w.once.Clear(letter.Exchange, "it works again")
			return nil
		}
		w.once.Fail(letter.Exchange, "cannot set a message aside", err)
		if refused && w.fromQueue {
			one.rejected = true
			return one.delivery.Reject(false)
		}
		if !backoff.Wait(w.open) {
			return err
		}
	}
}

// acknowledge needs one frame, since all earlier deliveries are settled already.
func (w worker) acknowledge(batch []*item) error {
	for _, one := range slices.Backward(batch) {
		if w.fromQueue && !one.rejected {
			return one.delivery.Ack(true)
		}
	}
	return nil
}
