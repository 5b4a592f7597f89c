package commission

import (
	"context"
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/pushed"
)

// DescribePush names the pushed settings in effect, or gives "" if there are none.
func DescribePush(state *message.ConfigState) string {
	if state == nil || state.Digest == "" {
		return ""
	}
	return fmt.Sprintf("the pushed settings %s (%s) lie over the file", state.Name, state.Digest)
}

// checkPushed only warns, as the agent runs in any case.
func checkPushed(cfg *config.Config) (findings []Finding) {
	if text := DescribePush(cfg.PushState()); text != "" {
		findings = append(findings, passed("push", text))
	}
	for _, problem := range cfg.PushProblems() {
		findings = append(findings, warning("push", problem))
	}
	return findings
}

// tryPushes leaves a broker that is out of reach to the uplink's findings.
func tryPushes(ctx context.Context, cfg *config.Config) []Finding {
	if !cfg.Push.Accept {
		return nil
	}
	reached, problem := pushed.Try(ctx, cfg.AMQP, cfg.Name())
	switch {
	case !reached:
		return nil
	case problem != nil:
		return []Finding{failed("push", *problem)}
	}
	return []Finding{passed("push", topology.PushQueue(cfg.Name())+" can be read")}
}
