package setup

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

func (r *run) setRetention(ctx context.Context) error {
	if r.Topology.Archive == (topology.Archive{}) {
		return nil
	}
	policy := r.Topology.Archive.Policy()
	return put(ctx, r.api, policy, "policies", r.api.vhost, policy.Name)
}

func (r *run) checkRetention(ctx context.Context, declaredOtherwise bool) error {
	policies, err := list[topology.Policy](ctx, r.api, "policies")
	if err != nil {
		return err
	}
	wanted := r.Topology.Archive.Policy()
	differs := declaredOtherwise
	for _, policy := range policies {
		if policy.Name == wanted.Name {
			differs = policy.Definition != wanted.Definition
		}
	}
	if differs {
		r.problem("the archive's retention is not that of the file; run `weighbridge-backend topology apply`")
	}
	return nil
}

// harmfulKeys are those of a policy that would drop messages, send them astray, or make a stopped
// group refuse the gateways' messages. Each has the one value that does no harm, if there is one.
var harmfulKeys = []struct{ key, harmless string }{
	{key: "max-length"}, {key: "max-length-bytes"}, {key: "message-ttl"}, {key: "expires"}, {key: "delivery-limit"},
	{key: "dead-letter-exchange"}, {key: "dead-letter-routing-key"},
	{key: "dead-letter-strategy", harmless: `"at-least-once"`}, {key: "overflow", harmless: `"reject-publish"`},
}

// listedQueue is a queue as the management API lists it.
type listedQueue struct {
	Name           string `json:"name"`
	Policy         string `json:"policy"`
	OperatorPolicy string `json:"operator_policy"`
	// RabbitMQ gives an empty list in place of an empty object.
	Effective json.RawMessage `json:"effective_policy_definition"`
}

func (r *run) checkPolicies(ctx context.Context) error {
	queues, err := list[listedQueue](ctx, r.api, "queues")
	for _, queue := range queues {
		ours := slices.ContainsFunc(r.plan.Queues, func(planned topology.Queue) bool { return planned.Name == queue.Name })
		var policy map[string]json.RawMessage
		if !ours || json.Unmarshal(queue.Effective, &policy) != nil {
			continue
		}
		if queue.Name == topology.QueueArchive {
			r.checkArchivePolicy(queue, policy)
			continue
		}
		for _, harmful := range harmfulKeys {
			if value, set := policy[harmful.key]; set && string(value) != harmful.harmless {
				r.problem("a policy sets %s on queue %s, which can lose messages or hold up gateways; exempt the queue", harmful.key, queue.Name)
			}
		}
	}
	return err
}

// checkArchivePolicy leaves our own policy to checkRetention.
func (r *run) checkArchivePolicy(queue listedQueue, policy map[string]json.RawMessage) {
	wanted := r.Topology.Archive.Policy()
	if queue.Policy == wanted.Name && queue.OperatorPolicy == "" {
		return
	}
	var retention topology.Retention
	_ = json.Unmarshal(queue.Effective, &retention) // A value that RabbitMQ took has its type.
	for _, key := range retention.ShorterThan(wanted.Definition) {
		r.problem("a policy cuts %s to %s %s, which is less than the topology's; exempt the stream, or set archive in the file",
			topology.QueueArchive, key, policy[key])
	}
}
