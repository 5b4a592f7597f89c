package source

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/scales"
)

// Trial is the outcome of trying one thing that a source connects to.
type Trial struct {
	// Subject names it, as in "scale floor1".
	Subject string
	// Success says what worked, if Problem is nil.
	Success string
	Problem *message.Problem
	// Untried is set if Problem only says why there is no answer yet.
	Untried bool
}

// tryFunc tries a source's connections, and changes nothing on them. running is the status of the
// agent that runs, or nil: what that agent may hold must be judged by it, and not be opened.
type tryFunc func(ctx context.Context, cfg *config.Config, running *Status) []Trial

// Try tries all sources at once. running is nil if no agent runs.
func Try(ctx context.Context, cfg *config.Config, running *Status) []Trial {
	var tries []tryFunc
	for _, each := range kinds {
		if each.try != nil {
			tries = append(tries, each.try)
		}
	}
	trials := make([][]Trial, len(tries))
	var trying sync.WaitGroup
	for i, try := range tries {
		trying.Go(func() { trials[i] = try(ctx, cfg, running) })
	}
	trying.Wait()
	return slices.Concat(trials...)
}

// linkTrial is a device that the gateway reads itself, before it is tried.
type linkTrial struct {
	subject, id, port string
	// open reads the device once, and says what it read.
	open func(context.Context) (string, *message.Problem)
}

// tryLinks takes the devices that share a port in turn. It opens no port while an agent runs: a
// device server may drop its client for a new one, and a device would take our requests for the agent's.
func tryLinks(ctx context.Context, links []linkTrial, running *Status) []Trial {
	trials := make([]Trial, len(links))
	byPort := map[string][]int{}
	for i, link := range links {
		if running != nil {
			trials[i] = link.inAgent(running.Links)
		} else {
			byPort[link.port] = append(byPort[link.port], i)
		}
	}
	var ports sync.WaitGroup
	for _, shared := range byPort {
		ports.Go(func() {
			for _, i := range shared {
				trials[i].Subject = links[i].subject
				trials[i].Success, trials[i].Problem = links[i].open(ctx)
			}
		})
	}
	ports.Wait()
	return trials
}

func (l linkTrial) inAgent(running []scales.Status) Trial {
	untried := func(code, text, nextStep string) Trial {
		return Trial{Subject: l.subject, Untried: true, Problem: &message.Problem{Code: code, Text: text, NextStep: nextStep}}
	}
	at := slices.IndexFunc(running, func(s scales.Status) bool { return s.ID == l.id && s.Port == l.port })
	switch {
	case at < 0:
		return untried("scale_not_loaded", "not tried: the running agent does not have it on "+l.port+" yet", "Run `weighbridge reload`, then check again.")
	case len(running[at].Problems) > 0:
		return Trial{Subject: l.subject, Problem: &running[at].Problems[0]}
	case !running[at].Connected:
		return untried("scale_connecting", "the running agent is still connecting to it", "Check again in ten seconds.")
	}
	return Trial{Subject: l.subject, Success: fmt.Sprintf("the running agent has read %d frames from it", running[at].Frames)}
}
