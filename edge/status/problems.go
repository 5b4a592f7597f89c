package status

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
)

// farBehind is the age at which a growing backlog is a problem even though the uplink works.
const farBehind = 5 * time.Minute

// problemsOf lists every part's problems, the gravest parts first. A code that an earlier part has
// given is left out: when RabbitMQ is down, each connection to it says so.
func problemsOf(report *Report) []message.Problem {
	all := []message.Problem{}
	for _, part := range [][]message.Problem{
		report.Input.Problems, report.Buffer.Problems, report.Uplink.Problems, report.Commands.Problems,
		report.Status.Problems, ownProblems(report),
	} {
		earlier := all
		for _, problem := range part {
			if !slices.ContainsFunc(earlier, func(known message.Problem) bool { return known.Code == problem.Code }) {
				all = append(all, problem)
			}
		}
	}
	return all
}

// ownProblems are those that no part can see by itself.
func ownProblems(report *Report) (problems []message.Problem) {
	if !report.Healthy {
		problems = append(problems, message.Problem{
			Code:     "agent_stuck",
			Text:     "No commit has ended for minutes, so nothing is acknowledged.",
			NextStep: "Look for storage errors in dmesg, then restart the agent. All that it acknowledged is on disk.",
		})
	}
	if trend := report.Trend; report.Uplink.State == uplink.StateUp && trend.FullSeconds != nil && trend.OldestSeconds > farBehind.Seconds() {
		problems = append(problems, message.Problem{
			Code:     "backlog_growing",
			Text:     "Messages are made faster than RabbitMQ confirms them, so the backlog grows.",
			NextStep: "Check the link's bandwidth and the broker's load, or send fewer live values and forwarded messages.",
		})
	}
	if report.Trend.NewInvalid > 0 && len(report.Invalid) > 0 {
		newest := report.Invalid[0]
		problems = append(problems, message.Problem{
			Code: "invalid_messages",
			Text: fmt.Sprintf("%s could not be read in the last minute. The newest, on %.100s: %.200s.",
				english.Plural(int(min(report.Trend.NewInvalid, math.MaxInt32)), "message", ""), newest.Topic, newest.Text),
			NextStep: "Mend the device, or add a route for its payload and test it with `weighbridge try`.",
		})
	}
	return problems
}
