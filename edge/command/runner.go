// Package command runs each command once: one at a time for each device, in order, and never
// after it has gone stale. Every step is on disk before the next, so a crash gives "unknown"
// rather than a second tare.
package command

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/commands"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

const (
	maxPending          = 2048
	maxPendingPerDevice = 256
	// shutdownPatience is how long, at shutdown, a result waits for its commit before it goes unanswered.
	shutdownPatience = time.Second
)

// Sources carry a command to a device, as source.Source does.
type Sources interface {
	Command(ctx context.Context, device string, command message.Command) (result *message.CommandResult, sent bool)
}

// Options are fixed for the life of a Runner.
type Options struct {
	Pipeline *pipeline.Pipeline
	Sources  Sources
	// SendNow publishes a parcel without storing it. It must not block.
	SendNow func(message.Parcel)
}

// Runner takes commands from RabbitMQ and from people on the gateway.
type Runner struct {
	options Options
	inbox   chan *job
	// slots holds a token for each job that has a goroutine.
	slots   chan struct{}
	stopped chan struct{}

	// The pipeline's lock guards the rest.
	ledger  ledger
	running map[string]*job
	queues  map[string]*deviceQueue
	results map[message.Status]uint64
}

// deviceQueue is one device's unfinished commands.
type deviceQueue struct {
	length int
	// drained is closed once the newest of them, and so all of them, are over.
	drained chan struct{}
}

// job is one delivery of a command.
type job struct {
	record
	request commands.Request
	// local receives the result of a command given on the gateway.
	local chan message.Parcel
	// finished is closed once record.result is in a batch.
	finished chan struct{}
}

// New answers the commands that a crash left unfinished. The rest waits for Run.
func New(options Options) (*Runner, error) {
	r := &Runner{
		options: options,
		inbox:   make(chan *job, maxPending),
		slots:   make(chan struct{}, 2*maxPending),
		stopped: make(chan struct{}),
		running: map[string]*job{},
		queues:  map[string]*deviceQueue{},
		results: map[message.Status]uint64{},
	}
	var err error
	options.Pipeline.Update(func(tx *pipeline.Tx) {
		tx.OnReply(r.takeReply)
		var unfinished []record
		unfinished, err = r.ledger.load(tx)
		for _, entry := range unfinished {
			interrupted := &job{record: entry, finished: make(chan struct{})}
			r.finish(tx, interrupted, stoppedResult(entry.stage))
			r.inbox <- interrupted
		}
	})
	return r, err
}

// Submit hands over a command. It waits only if thousands are ahead of it.
func (r *Runner) Submit(request commands.Request) { r.submit(request, nil) }

func (r *Runner) submit(request commands.Request, local chan message.Parcel) {
	entry := record{
		device: request.Device, id: request.Command.ID, sum: sumOf(request.Command),
		replyTo: request.ReplyTo, correlationID: request.CorrelationID,
	}
	select {
	case r.inbox <- &job{record: entry, request: request, local: local, finished: make(chan struct{})}:
	case <-r.stopped:
	}
}

// Do runs a command given on the gateway, as a body like those from RabbitMQ, and waits for its result.
func (r *Runner) Do(ctx context.Context, device string, body []byte) (message.CommandResult, error) {
	if device != message.GatewaySubject && input.CheckDevice(device) != nil {
		return unknownDevice(device), nil
	}
	request, now := commands.Request{Device: device}, time.Now()
	request.Command, request.Malformed = commands.Parse(body)
	left, stale := commands.Remaining(request.Command, commands.Timing{Now: message.TimeOf(now), Trusted: true})
	request.Deadline = now.Add(left)
	request.Expired = stale != ""
	request.Reason = stale
	answer := make(chan message.Parcel, 1)
	r.submit(request, answer)
	var event message.Event[message.CommandResult]
	select {
	case parcel := <-answer:
		err := json.Unmarshal(parcel.Body, &event)
		return event.Data, err
	case <-ctx.Done():
		return event.Data, ctx.Err()
	}
}

// Results counts the commands finished since the start, by status.
func (r *Runner) Results() (counts map[message.Status]uint64) {
	r.options.Pipeline.Update(func(*pipeline.Tx) { counts = maps.Clone(r.results) })
	return counts
}

// Run works until ctx ends. The pipeline must run until it has returned.
func (r *Runner) Run(ctx context.Context) error {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	defer close(r.stopped)
	for {
		select {
		case r.slots <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		select {
		case next := <-r.inbox:
			var work func(context.Context)
			r.options.Pipeline.Update(func(tx *pipeline.Tx) { work = r.admit(tx, next) })
			jobs.Go(func() {
				defer func() { <-r.slots }()
				work(ctx)
			})
		case <-ctx.Done():
			return nil
		}
	}
}

// admit decides what becomes of a job, and returns the work that is left.
func (r *Runner) admit(tx *pipeline.Tx, next *job) func(context.Context) {
	answer := func(ctx context.Context) { r.answer(ctx, next, next) }
	if next.stage == stageFinished {
		return answer
	}
	first := r.running[next.key()]
	earlier, isRepeat := r.ledger.finished(tx, next.key())
	if first != nil {
		earlier, isRepeat = first.record, true
	}
	if isRepeat && next.conflictsWith(&earlier) {
		r.rejectUnstored(tx, next, fmt.Sprintf("the id %.100q was already used for another command", next.id))
		return answer
	}
	if first != nil {
		return func(ctx context.Context) {
			_ = r.acknowledge(ctx, next) // answer tries again
			r.answer(ctx, next, first)
		}
	}
	if isRepeat {
		next.result = earlier.result
		close(next.finished)
		return answer
	}
	if !tx.HasRoom(buffer.ClassReserve) {
		r.rejectUnstored(tx, next, "the gateway's buffer is full")
		return answer
	}
	if refusal, refused := r.refuse(next); refused {
		r.finish(tx, next, refusal)
		return answer
	}
	return r.enqueue(tx, next)
}

// rejectUnstored answers only the asker, and leaves no record.
func (r *Runner) rejectUnstored(tx *pipeline.Tx, next *job, reason string) {
	result := message.CommandResult{Command: next.id, Status: message.StatusRejected, Reason: reason}
	next.result, _ = tx.Unstored(next.device, result) // Text always encodes.
	r.results[result.Status]++
	close(next.finished)
}

func (r *Runner) refuse(next *job) (result message.CommandResult, refused bool) {
	waiting := r.queues[next.device]
	switch {
	case next.request.Malformed != "":
		return message.Rejected(next.request.Malformed), true
	case next.request.Expired:
		return message.Expired(next.request.Reason), true
	case len(r.running) >= maxPending || (waiting != nil && waiting.length >= maxPendingPerDevice):
		return message.Rejected("too many commands are waiting"), true
	}
	return result, false
}

// enqueue puts a job in its device's queue.
func (r *Runner) enqueue(tx *pipeline.Tx, next *job) func(context.Context) {
	waiting := r.queues[next.device]
	if waiting == nil {
		waiting = &deviceQueue{drained: make(chan struct{})}
		close(waiting.drained)
		r.queues[next.device] = waiting
	}
	turn, over := waiting.drained, make(chan struct{})
	waiting.drained = over
	waiting.length++
	r.running[next.key()] = next
	r.ledger.save(tx, &next.record)

	return func(ctx context.Context) {
		r.runInTurn(ctx, next, turn)
		r.answer(ctx, next, next)
		<-turn
		r.options.Pipeline.Update(func(*pipeline.Tx) {
			waiting.length--
			if waiting.length == 0 {
				delete(r.queues, next.device)
			}
		})
		close(over)
	}
}

// finish posts a job's one result. Any later result is ignored.
func (r *Runner) finish(tx *pipeline.Tx, done *job, result message.CommandResult) {
	if done.stage == stageFinished {
		return
	}
	result.Command = done.id
	done.acted = done.acted && (result.Status == message.StatusDone || result.Status == message.StatusUnknown)
	done.stage, done.result = stageFinished, tx.Post(done.device, result)
	done.result.Body = bytes.Clone(done.result.Body)
	r.ledger.save(tx, &done.record)
	r.results[result.Status]++
	delete(r.running, done.key())
	close(done.finished)
}

// sync waits until all that has happened so far is on disk.
func (r *Runner) sync(ctx context.Context) error {
	return r.options.Pipeline.Sync(ctx, r.options.Pipeline.Update(func(*pipeline.Tx) {}))
}

// acknowledge lets the broker forget the delivery, once the command's record is on disk.
func (r *Runner) acknowledge(ctx context.Context, delivered *job) error {
	if err := r.sync(ctx); err != nil {
		return err
	}
	if ack := delivered.request.Ack; ack != nil {
		delivered.request.Ack = nil
		ack()
	}
	return nil
}

// answer gives the asker the result of source, once that is on disk.
func (r *Runner) answer(ctx context.Context, asker, source *job) {
	<-source.finished
	if r.acknowledge(ctx, asker) != nil {
		lastChance, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownPatience)
		defer cancel()
		if r.acknowledge(lastChance, asker) != nil {
			return
		}
	}
	if asker.local != nil {
		asker.local <- source.result
	} else if asker.replyTo != "" {
		reply := source.result
		reply.Exchange = ""
		reply.Key = asker.replyTo
		reply.CorrelationID = asker.correlationID
		r.options.SendNow(reply)
	}
}

func stoppedResult(reached stage) message.CommandResult {
	if reached == stageSent {
		return message.Unknown("the gateway stopped before the device answered")
	}
	return message.Expired("the gateway stopped before it could be sent")
}
