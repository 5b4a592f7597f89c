package source

import (
	"context"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

const (
	// maxRequests bounds the decoder's requests that wait to be published. It repeats those that stay unanswered.
	maxRequests = 1024
	// requestPatience is how long one of them may take.
	requestPatience = 5 * time.Second
)

// transport is the listener or the subscriber.
type transport interface {
	outlet
	Run(ctx context.Context) error
}

// run is Source.Run for both MQTT sources. Beside the transport it does the decoder's tasks.
func (s *MQTTSink) run(ctx context.Context, via transport) error {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	tasks.Go(func() { s.serveTasks(ctx, via) })
	return via.Run(ctx)
}

// serveTasks sleeps for as long as the decoder waits for nothing.
func (s *MQTTSink) serveTasks(ctx context.Context, via outlet) {
	for {
		requests, isWaiting := s.doDueTasks()
		for _, request := range requests {
			sending, cancel := context.WithTimeout(ctx, requestPatience)
			_ = via.Send(sending, request.Topic, request.Payload) // The decoder asks again if it must.
			cancel()
		}
		var tick <-chan time.Time
		if isWaiting {
			tick = time.After(time.Second)
		}
		select {
		case <-tick:
		case <-s.wake:
		case <-ctx.Done():
			return
		}
	}
}

func (s *MQTTSink) doDueTasks() (requests []payload.Task, isWaiting bool) {
	tx := s.Begin()
	defer tx.End()
	s.tasksStalled = false
	s.doTasksLocked()
	requests, s.requests = s.requests, nil
	s.isTicking = s.decoder.IsWaiting()
	return requests, s.isTicking
}

// doTasksLocked delivers what the decoder held back, until there is no room, and queues its requests.
func (s *MQTTSink) doTasksLocked() {
	for !s.tasksStalled {
		task, ok := s.decoder.Next(s.now)
		if !ok {
			return
		}
		if task.Result == nil {
			if len(s.requests) < maxRequests {
				s.requests = append(s.requests, task)
			}
			continue
		}
		// It has been acknowledged, and so must wait rather than be dropped.
		s.tasksStalled = !s.deliverLocked(&input.Delivery{
			Inputs: task.Result.Inputs, Topic: task.Topic, Payload: task.Payload, Route: task.Result.Route, Acknowledged: true, OnBehalf: true,
		})
		if !s.tasksStalled {
			s.decoder.Taken(&s.store)
		}
	}
}

// followUpLocked does the tasks that a message has made due, so that they come before the next message.
func (s *MQTTSink) followUpLocked() {
	s.doTasksLocked()
	if len(s.requests) > 0 || (!s.isTicking && s.decoder.IsWaiting()) {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}
