package commission

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/subscriber"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
	"github.com/weighbridge-io/weighbridge/scales"
)

// tryAll tries everything at once, so that it takes only as long as the slowest part.
func tryAll(ctx context.Context, cfg *config.Config) []Finding {
	var uplink, broker []Finding
	var remote sync.WaitGroup
	remote.Go(func() { uplink = summarise(link.Diagnose(ctx, cfg.AMQP, cfg.Name(), cfg.ForwardExchanges()...)) })
	if subscription := cfg.MQTT.Subscribe; subscription != nil {
		remote.Go(func() {
			broker = []Finding{outcome("mqtt.subscribe", subscription.URL.String()+" accepts the login and the topics",
				subscriber.Try(ctx, *subscription, cfg.Name()))}
		})
	}
	local := tryLocal(ctx, cfg)
	remote.Wait()
	return slices.Concat(local, broker, uplink)
}

func outcome(subject, success string, problem *message.Problem) Finding {
	if problem != nil {
		return failed(subject, *problem)
	}
	return passed(subject, success)
}

// summarise gives a finding for each stage that worked on a node, and one for each distinct problem.
func summarise(steps []link.Step) (findings []Finding) {
	type place struct {
		url   string
		stage link.Stage
	}
	var order []place
	byPlace := map[place][]link.Step{}
	for _, step := range steps {
		at := place{step.URL, step.Stage}
		if byPlace[at] == nil {
			order = append(order, at)
		}
		byPlace[at] = append(byPlace[at], step)
	}
	for _, at := range order {
		subject, tried, before := "amqp "+string(at.stage), byPlace[at], len(findings)
		for _, step := range tried {
			if step.Problem != nil && !slices.Contains(findings[before:], failed(subject, *step.Problem)) {
				findings = append(findings, failed(subject, *step.Problem))
			}
		}
		switch {
		case len(findings) > before:
		case at.stage == link.StageLogin:
			findings = append(findings, passed(subject, at.url))
		case len(tried) == 1:
			findings = append(findings, passed(subject, tried[0].Subject))
		default:
			findings = append(findings, passed(subject, fmt.Sprintf("all %d tried", len(tried))))
		}
	}
	return findings
}

// tryLocal opens scales' ports only if it knows that no agent has them: a device server may drop
// its client for a new one, and a scale would take our requests for the agent's.
func tryLocal(ctx context.Context, cfg *config.Config) []Finding {
	agent, err := control.Report[status.Report](ctx, control.Client{DataDir: string(cfg.DataDir)}, status.Query{})
	switch {
	case errors.Is(err, control.ErrNoAgent):
		return append(tryAddresses(ctx, cfg, nil), tryScales(ctx, cfg.ScaleLinks())...)
	case err != nil:
		return []Finding{failed("agent", message.Problem{
			Code: "agent_unknown", Text: "the addresses and scales were not tried, as an agent may be using them", NextStep: err.Error(),
		})}
	}
	findings := append([]Finding{passed("agent", "version "+agent.Version+" is running")}, tryAddresses(ctx, cfg, &agent)...)
	for _, scale := range cfg.ScaleLinks() {
		findings = append(findings, scaleInAgent(&scale, agent.Links))
	}
	return findings
}

// tryAddresses takes nil for no agent.
func tryAddresses(ctx context.Context, cfg *config.Config, agent *status.Report) (findings []Finding) {
	for _, each := range listenAddresses(cfg) {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", each.address)
		if err == nil {
			err = listener.Close()
		}
		switch {
		case err == nil && agent != nil && !strings.HasSuffix(each.address, ":0"):
			findings = append(findings, Finding{Warning, each.key, "listen_not_applied",
				each.address + " is free, so the running agent does not listen there", "Restart the agent."})
		case err == nil:
			findings = append(findings, passed(each.key, each.address+" is free"))
		case errors.Is(err, syscall.EADDRINUSE) && agent != nil:
			findings = append(findings, passed(each.key, each.address+" is in use, as it should be while the agent runs"))
		default:
			findings = append(findings, each.failed(explainListen(each.address, err)))
		}
	}
	return findings
}

func explainListen(address string, err error) message.Problem {
	problem := message.Problem{Code: "listen_failed", Text: err.Error(), NextStep: "Use one of this machine's own addresses, or 0.0.0.0 for all of them."}
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		problem.Code, problem.Text = "listen_in_use", "another program listens on "+address
		problem.NextStep = "Stop it (`sudo ss -ltnp` names it), or choose another port. To keep an MQTT broker that you have, use mqtt.subscribe."
	case errors.Is(err, syscall.EACCES):
		problem.NextStep = "Choose a port from 1024 up."
	}
	return problem
}

// tryScales takes the units that share a port in turn.
func tryScales(ctx context.Context, links []scales.Config) []Finding {
	byPort := map[string][]int{}
	for i := range links {
		byPort[links[i].Port] = append(byPort[links[i].Port], i)
	}
	findings := make([]Finding, len(links))
	var ports sync.WaitGroup
	for _, shared := range byPort {
		ports.Go(func() {
			for _, i := range shared {
				reading, problem := scales.Try(ctx, links[i])
				findings[i] = outcome("scale "+links[i].ID, reading, problem)
			}
		})
	}
	ports.Wait()
	return findings
}

func scaleInAgent(scale *scales.Config, running []scales.Status) Finding {
	subject := "scale " + scale.ID
	at := slices.IndexFunc(running, func(s scales.Status) bool { return s.ID == scale.ID && s.Port == scale.Port })
	switch {
	case at < 0:
		return Finding{Warning, subject, "scale_not_loaded", "not tried: the running agent does not have it on " + scale.Port + " yet",
			"Run `weighbridge reload`, then check again."}
	case len(running[at].Problems) > 0:
		return failed(subject, running[at].Problems[0])
	case !running[at].Connected:
		return Finding{Warning, subject, "scale_connecting", "the running agent is still connecting to it", "Check again in ten seconds."}
	}
	return passed(subject, fmt.Sprintf("the running agent has read %d frames from it", running[at].Frames))
}
