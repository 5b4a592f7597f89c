package subscriber

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

const (
	// checkpointKey holds the topic of the newest checkpoint, as plain text.
	checkpointKey = "checkpoint"
	// Checkpoints are close together after connecting, when a backlog drains, and then spread out.
	firstCheckpointPause   = 500 * time.Millisecond
	longestCheckpointPause = 10 * time.Second
)

// checkpoint notices a broker that has gone back in time, as Mosquitto does after a crash. It leaves
// a new marker in the session, stores its name, and then takes out the one before. If that is gone,
// the broker has restored a session from before it.
func (s *Subscriber) checkpoint(ctx context.Context, c *connection, patience time.Duration) error {
	if !s.markers.usable() {
		return nil
	}
	previous, next := s.lastCheckpoint, s.markers.topic(strings.ToLower(rand.Text()))
	if err := s.markers.set(ctx, c.client, next); err != nil {
		return err
	}
	ticket := s.update(func(tx mqtt.Tx) { tx.Put(checkpointKey, []byte(next)) })
	s.lastCheckpoint = next
	if previous == "" {
		return nil
	}
	// Taken out sooner, it would be missed after a crash of ours.
	s.sink.Await(ticket, patience)
	if !c.intake.awaitDurable(ctx, ticket) {
		return context.Cause(ctx)
	}
	found, err := s.markers.take(ctx, c.client, previous)
	if err == nil && !found {
		s.reportLoss("came back with an older copy of the session " + s.config.ClientID +
			", so messages since that copy may be lost, and older ones may count twice")
	}
	return err
}

// keepCheckpoints leaves checkpoints while messages flow, until ctx or the connection's life ends.
func (s *Subscriber) keepCheckpoints(ctx, life context.Context, c *connection) error {
	seen := s.received.Load()
	err := s.checkpoint(life, c, 0)
	for pause := firstCheckpointPause; err == nil; pause = min(2*pause, longestCheckpointPause) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		case <-life.Done():
			return nil
		}
		// While we are stalled, the answers could not be read.
		if received := s.received.Load(); received != seen && !s.isStalled() {
			seen = received
			err = s.checkpoint(life, c, widePatience)
		}
	}
	return err
}
