package subscriber

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

const (
	filtersKey     = "filters"
	filtersVersion = 1
)

func storedFilters(sink mqtt.Sink) (filters []string, err error) {
	record, found := sink.Stored()[filtersKey]
	if !found {
		return nil, nil
	}
	codec := compact.Reader(record)
	var version uint
	compact.Uint(&codec, &version)
	if version > filtersVersion {
		return nil, fmt.Errorf("the stored subscriptions have format %d, from a newer Weighbridge; run that version", version)
	}
	compact.List(&codec, &filters, compact.Text)
	if codec.Err() != nil {
		return nil, fmt.Errorf("read the stored subscriptions: %w", codec.Err())
	}
	return filters, nil
}

func (s *Subscriber) storeFilters(filters []string) {
	if slices.Equal(filters, s.filters) {
		return
	}
	s.filters = filters
	codec := compact.Writer(nil)
	compact.Uint(&codec, new(uint(filtersVersion)))
	compact.List(&codec, &filters, compact.Text)
	s.sink.Await(s.update(func(tx mqtt.Tx) { tx.Put(filtersKey, codec.Data()) }), 0)
}

// subscribe makes the broker's session hold the configured filters and no others.
func (s *Subscriber) subscribe(ctx context.Context, client *paho.Client, sessionPresent bool) error {
	if err := s.requestTopics(ctx, client, s.filters); err != nil {
		return err
	}
	s.lossReported = false

	// Dropping the old filters last leaves no gap for a topic that a new one covers.
	dropped := slices.DeleteFunc(slices.Clone(s.filters), func(filter string) bool { return slices.Contains(s.config.Topics, filter) })
	if len(dropped) > 0 && sessionPresent {
		if answer, err := client.Unsubscribe(ctx, &paho.Unsubscribe{Topics: dropped}); answer == nil {
			return fmt.Errorf("unsubscribe: %w", orUnanswered(err))
		}
	}
	s.storeFilters(s.config.Topics)
	return nil
}

// requestTopics subscribes to the configured filters, of which we have had those in heard before.
func (s *Subscriber) requestTopics(ctx context.Context, client *paho.Client, heard []string) error {
	request := &paho.Subscribe{}
	for _, filter := range s.config.Topics {
		// A retained message is news only to a filter that we never had.
		retained := byte(packets.RetainSendOnSubscribeIfNew)
		if slices.Contains(heard, filter) {
			retained = packets.RetainDoNotSend
		}
		request.Subscriptions = append(request.Subscriptions,
			paho.SubscribeOptions{Topic: filter, QoS: 1, NoLocal: true, RetainHandling: retained})
	}
	answer, err := client.Subscribe(ctx, request)
	if answer == nil || len(answer.Reasons) != len(s.config.Topics) {
		return fmt.Errorf("subscribe: %w", orUnanswered(err))
	}
	s.checkGrants(answer.Reasons)
	return nil
}

func orUnanswered(err error) error {
	if err == nil {
		return fmt.Errorf("the answer does not fit the request: %w", paho.ErrInvalidArguments)
	}
	return err
}

// noteNewSession reports the loss of the session before, if there was one.
func (s *Subscriber) noteNewSession() {
	s.lastCheckpoint = ""
	if len(s.filters) > 0 && !s.lossReported {
		s.lossReported = true
		s.reportLoss("no longer had the session " + s.config.ClientID + ", so what devices sent while we were away is lost")
	}
}

// reportLoss takes what the broker did, as the rest of a sentence.
func (s *Subscriber) reportLoss(what string) {
	detail := "the MQTT broker at " + s.endpoint.Address() + " " + what
	s.sessionsLost.Add(1)
	s.log.Warn(detail)
	s.sink.Await(s.update(func(tx mqtt.Tx) { tx.SessionLost(detail) }), 0)
}

// checkGrants reports the filters that the broker refused, or granted only at QoS 0. The others work.
func (s *Subscriber) checkGrants(reasons []byte) {
	var faults []string
	for i, reason := range reasons {
		if reason >= packets.SubackUnspecifiederror {
			faults = append(faults, fmt.Sprintf("%s is refused with %v", s.config.Topics[i], refusal(reason)))
		} else if reason == packets.SubackGrantedQoS0 {
			faults = append(faults, s.config.Topics[i]+" has only QoS 0, which can lose messages")
		}
	}
	if len(faults) == 0 {
		s.problems.Clear("grants", "the MQTT broker grants every subscription")
		return
	}
	s.problems.Set("grants", message.Problem{
		Code: "subscriber_not_granted", Text: "At the MQTT broker, " + strings.Join(faults, "; "),
		NextStep: "Let this user read those topics at QoS 1, and restart the agent.",
	})
}
