package subscriber

import (
	"context"
	"errors"
	"time"

	"github.com/eclipse/paho.golang/paho"
)

const (
	// undisturbed is how long a connection must last to show that nobody else wants the session.
	undisturbed = 10 * time.Second
	// An agent stands down when the session has been taken from it this often in a row. So of two, the
	// one that has had it undisturbed goes on, and a single visit by another client stops neither.
	newcomerLimit    = 2
	establishedLimit = 4
)

var errStoodDown = errors.New("another agent uses our session")

// rivalry notices another agent that uses our session.
//
// A broker should say so when it hands a session to another client, but Mosquitto 2.0.11 only
// closes the connection. So each agent also flips one marker when it first connects. If it later finds
// that marker flipped back, another agent has been there.
type rivalry struct {
	// marked is how we want the marker. verifiable is set if we know that we left it so.
	marked, decided, verifiable bool
	takeovers                   int
	established                 bool
}

func (r *rivalry) mustStandDown() bool {
	if r.established {
		return r.takeovers >= establishedLimit
	}
	return r.takeovers >= newcomerLimit
}

// ended notes the end of a connection that had the session for that long.
func (r *rivalry) ended(lasted time.Duration, takenOver bool) {
	if lasted >= undisturbed {
		r.established, r.takeovers = true, 0
	}
	if takenOver {
		r.takeovers++
		r.verifiable = false // The marker would tell of the same takeover.
	}
}

// check runs at the start of each connection. It returns errStoodDown if we must leave.
func (r *rivalry) check(ctx context.Context, client *paho.Client, marks *markers, sessionPresent bool) error {
	if !marks.usable() {
		return nil
	}
	topic, verifiable := marks.topic("holder"), r.verifiable && sessionPresent
	r.verifiable = false
	found, err := marks.take(ctx, client, topic)
	if err != nil {
		return err
	}
	if !r.decided {
		r.marked, r.decided = !found, true
	}
	if verifiable && found != r.marked {
		r.takeovers++
	}
	wanted := r.marked
	if r.mustStandDown() {
		wanted = found // The other agent must find it as it left it.
	}
	if wanted {
		err = marks.set(ctx, client, topic)
	}
	if r.mustStandDown() {
		return errStoodDown
	}
	r.verifiable = err == nil
	return err
}
