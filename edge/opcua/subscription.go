package opcua

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"
)

const (
	// keepAlive is how often a server with no changes says that it is there.
	keepAlive = 2 * time.Second
	// itemsPerRequest suits the limits of small PLCs.
	itemsPerRequest   = 100
	changesPerMessage = 2000
)

// subscription is one session's subscription to a device's nodes.
type subscription struct {
	session *session
	config  *Config
	id      uint32
	// patience is how long the server may take to send changes or a keep-alive.
	patience time.Duration
	// received is the last message, which the next request acknowledges.
	received []*ua.SubscriptionAcknowledgement
}

func milliseconds(duration time.Duration) float64 {
	return float64(duration) / float64(time.Millisecond)
}

func subscribe(ctx context.Context, s *session, config *Config) (*subscription, error) {
	interval := config.publishing()
	idleCount := uint32(max(1, min(keepAlive, cmp.Or(config.repeating(), keepAlive))/interval))
	response, err := call[*ua.CreateSubscriptionResponse](ctx, s, &ua.CreateSubscriptionRequest{
		RequestedPublishingInterval: milliseconds(interval),
		RequestedMaxKeepAliveCount:  idleCount,
		RequestedLifetimeCount:      uint32(sessionTimeout / interval),
		MaxNotificationsPerPublish:  changesPerMessage,
		PublishingEnabled:           true,
	})
	if err != nil {
		return nil, fmt.Errorf("subscribe: %w", err)
	}
	idle := min(response.RevisedPublishingInterval*float64(response.RevisedMaxKeepAliveCount+1), milliseconds(sessionTimeout))
	return &subscription{session: s, config: config, id: response.SubscriptionID, patience: time.Duration(idle)*time.Millisecond + 3*keepAlive}, nil
}

// monitor adds the items that are not monitored yet. One that the server refuses keeps the reason.
func (s *subscription) monitor(ctx context.Context, namespaces []string, items []item) error {
	var requests []*ua.MonitoredItemCreateRequest
	for i := range items {
		if items[i].monitored {
			continue
		}
		node, err := items[i].Node.resolve(namespaces)
		if err != nil {
			items[i].trouble = err.Error()
			continue
		}
		requests = append(requests, &ua.MonitoredItemCreateRequest{
			ItemToMonitor: valueOf(node), MonitoringMode: ua.MonitoringModeReporting,
			RequestedParameters: &ua.MonitoringParameters{
				ClientHandle: uint32(i), SamplingInterval: milliseconds(s.config.sampling()),
				QueueSize: uint32(cmp.Or(s.config.QueueSize, defaultQueue)), DiscardOldest: true,
			},
		})
	}
	for some := range slices.Chunk(requests, itemsPerRequest) {
		response, err := call[*ua.CreateMonitoredItemsResponse](ctx, s.session, &ua.CreateMonitoredItemsRequest{
			SubscriptionID: s.id, TimestampsToReturn: ua.TimestampsToReturnBoth, ItemsToCreate: some,
		})
		if err == nil && len(response.Results) != len(some) {
			err = ua.StatusBadUnknownResponse
		}
		if err != nil {
			return fmt.Errorf("monitor the nodes: %w", err)
		}
		for i, result := range response.Results {
			items[some[i].RequestedParameters.ClientHandle].created(result.StatusCode, response.ResponseHeader.Timestamp)
		}
	}
	return nil
}

// next waits for changes, and gives them with the server's time. A keep-alive has none.
func (s *subscription) next(ctx context.Context) (changes []*ua.MonitoredItemNotification, sent time.Time, err error) {
	// Changes come node by node, so only all parts of one interval together can be put in the order of time.
	const mostParts = 25
	for range mostParts {
		response, err := s.publish(ctx)
		if err != nil {
			return changes, sent, err
		}
		sent = response.NotificationMessage.PublishTime
		for _, data := range response.NotificationMessage.NotificationData {
			switch data := data.Value.(type) {
			case *ua.DataChangeNotification:
				changes = append(changes, data.MonitoredItems...)
			case *ua.StatusChangeNotification:
				return changes, sent, fmt.Errorf("the server ended the subscription: %w", data.Status)
			}
		}
		if !response.MoreNotifications {
			break
		}
	}
	return changes, sent, nil
}

func (s *subscription) publish(ctx context.Context) (*ua.PublishResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	response, err := call[*ua.PublishResponse](ctx, s.session, &ua.PublishRequest{SubscriptionAcknowledgements: s.received})
	if err != nil {
		return nil, err
	}
	s.received = s.received[:0]
	if message := response.NotificationMessage; len(message.NotificationData) > 0 {
		s.received = append(s.received, &ua.SubscriptionAcknowledgement{SubscriptionID: s.id, SequenceNumber: message.SequenceNumber})
	}
	return response, nil
}
