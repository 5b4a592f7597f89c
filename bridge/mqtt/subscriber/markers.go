package subscriber

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// markerAttempts is how often markers may fail before the first success.
const markerAttempts = 3

var errNoMarkers = errors.New("the broker refuses the subscription, or does not tell whether one existed")

// markers leaves named marks in the broker's session, and finds out later whether they are still
// there. A marker is a subscription to a topic that nobody publishes on: it is saved and restored
// with the session, takes no right to publish, and UNSUBACK says whether it existed.
type markers struct {
	// within is the filter that markers' topics match, so that our rights cover them.
	within string
	// isStalled reports whether we may have stopped reading, so that a missing answer means nothing.
	isStalled func() bool
	log       *slog.Logger
	// failures counts up to markerAttempts, unless a marker has worked.
	failures int
	proven   bool
}

func newMarkers(filters []string, isStalled func() bool, log *slog.Logger) markers {
	within := "weighbridge/+"
	if i := slices.IndexFunc(filters, func(filter string) bool { return strings.ContainsAny(filter, "+#") }); i >= 0 {
		within = filters[i]
	}
	return markers{within: within, isStalled: isStalled, log: log}
}

func (m *markers) usable() bool { return m.failures < markerAttempts }

func (m *markers) topic(name string) string { return mqtt.Example(m.within, "#", "weighbridge-"+name) }

func (m *markers) set(ctx context.Context, client *paho.Client, topic string) error {
	answer, err := client.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{
		{Topic: topic, QoS: 1, RetainHandling: packets.RetainDoNotSend},
	}})
	switch {
	case answer == nil:
		return m.failed(orUnanswered(err))
	case err != nil:
		return m.failed(errNoMarkers)
	}
	m.proven = true
	return nil
}

// take removes a marker, and reports whether it was there.
func (m *markers) take(ctx context.Context, client *paho.Client, topic string) (found bool, err error) {
	answer, err := client.Unsubscribe(ctx, &paho.Unsubscribe{Topics: []string{topic, m.topic("never-set")}})
	switch {
	case answer == nil:
		return false, m.failed(orUnanswered(err))
	case err != nil || len(answer.Reasons) != 2 || answer.Reasons[1] != packets.UnsubackNoSubscriptionFound:
		return false, m.failed(errNoMarkers)
	}
	return answer.Reasons[0] == packets.UnsubackSuccess, nil
}

// failed gives markers up if the broker will not have them. Some close the connection to say so.
func (m *markers) failed(err error) error {
	switch {
	case errors.Is(err, errNoMarkers):
		m.failures = markerAttempts
	case !m.proven && !m.isStalled():
		m.failures++
	}
	if !m.usable() {
		m.log.Warn("we may not notice if the MQTT broker goes back to older data, or if another agent shares our session; "+
			"let this user subscribe to the filter", "filter", m.within, "error", err)
	}
	return fmt.Errorf("mark the session: %w", err)
}
