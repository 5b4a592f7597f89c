package command

import (
	"context"
	"encoding/json"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

const (
	// offerInterval is how often a command is offered to a device that is not listening.
	offerInterval = 200 * time.Millisecond
	// A device may answer until replyGrace after the command's expiry, but not after longestReply.
	replyGrace   = 2 * time.Second
	longestReply = time.Minute
)

// askDevice offers a command to the sources while fresh lasts. If the answer is to come as an input, it
// waits for takeReply to finish the job, and returns the result that applies if that does not happen.
func (r *Runner) askDevice(ctx, fresh context.Context, next *job, known bool) message.CommandResult {
	result, sent := r.offer(fresh, next)
	for !sent {
		if !known {
			return unknownDevice(next.device)
		}
		select {
		case <-time.After(offerInterval):
		case <-fresh.Done():
			return unsent(fresh, "the device did not listen on its command topic in time")
		}
		result, sent = r.offer(fresh, next)
	}
	if result != nil {
		return *result
	}
	select {
	case <-next.finished:
	case <-time.After(min(time.Until(next.request.Deadline)+replyGrace, longestReply)):
	case <-ctx.Done():
		return stoppedResult(stageSent)
	}
	if !known {
		return message.Unknown("the device did not answer, and has never been heard: check its id")
	}
	return message.Unknown("the device did not answer")
}

func (r *Runner) offer(fresh context.Context, next *job) (result *message.CommandResult, sent bool) {
	r.adjusting(next)
	return r.options.Sources.Command(fresh, next.device, next.request.Command)
}

// takeReply finishes the command that a device answered, in the commit that acknowledges the answer.
func (r *Runner) takeReply(tx *pipeline.Tx, device string, reply message.CommandResult) bool {
	asked := r.running[(&record{device: device, id: reply.Command}).key()]
	if asked == nil || asked.stage != stageSent {
		return false
	}
	if kind := asked.request.Command.Type; reply.Reading == nil && (adjusts(kind) || kind == message.CommandReadWeight) {
		reply.Reading = readingIn(reply.Data)
	}
	r.conclude(tx, asked, reply)
	return true
}

// readingIn finds a weight in a reply's data, so that the result looks like a serial scale's.
func readingIn(data json.RawMessage) *message.Reading {
	var shown struct {
		message.Reading
		Weight *message.Decimal `json:"weight"`
	}
	if json.Unmarshal(data, &shown) != nil {
		return nil
	}
	if shown.Net == nil {
		shown.Net = shown.Weight
	}
	if shown.Net == nil && shown.Gross == nil && shown.Tare == nil {
		return nil
	}
	return &shown.Reading
}
