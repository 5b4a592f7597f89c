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
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/source"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
)

// tryAll tries everything at once, so that it takes only as long as the slowest part.
func tryAll(ctx context.Context, cfg *config.Config) []Finding {
	var uplink, pushes []Finding
	var remote sync.WaitGroup
	remote.Go(func() { uplink = summarise(link.Diagnose(ctx, cfg.AMQP, cfg.Name(), cfg.ForwardExchanges()...)) })
	remote.Go(func() { pushes = tryPushes(ctx, cfg) })
	inputs := tryInputs(ctx, cfg)
	remote.Wait()
	return slices.Concat(inputs, uplink, pushes)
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
		subject := "amqp " + string(at.stage)
		tried, before := byPlace[at], len(findings)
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

// tryInputs tries nothing unless it knows whether an agent runs, which it could disturb.
func tryInputs(ctx context.Context, cfg *config.Config) []Finding {
	agent, err := control.Report[status.Report](ctx, control.Client{DataDir: string(cfg.DataDir)}, status.Query{})
	switch {
	case errors.Is(err, control.ErrNoAgent):
		return slices.Concat(tryAddresses(ctx, cfg, nil), findingsOf(source.Try(ctx, cfg, nil)))
	case err != nil:
		return []Finding{failed("agent", message.Problem{
			Code: "agent_unknown", Text: "the addresses and sources were not tried, as an agent may be using them", NextStep: err.Error(),
		})}
	}
	running := []Finding{passed("agent", "version "+agent.Version+" is running")}
	return slices.Concat(running, tryAddresses(ctx, cfg, &agent), findingsOf(source.Try(ctx, cfg, &agent.Status)))
}

func findingsOf(trials []source.Trial) []Finding {
	findings := make([]Finding, len(trials))
	for i, trial := range trials {
		findings[i] = passed(trial.Subject, trial.Success)
		if trial.Problem != nil {
			findings[i] = failed(trial.Subject, *trial.Problem)
		}
		if trial.Untried {
			findings[i].Result = Warning
		}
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
