package commission

import (
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/source"
)

// Result is how a check went.
type Result string

// The results. The agent works in spite of a Warning.
const (
	Passed  Result = "ok"
	Warning Result = "warning"
	Failed  Result = "failed"
)

// Finding is the outcome of one check. One that passed has no Code or NextStep.
type Finding struct {
	Result   Result `json:"result"`
	Subject  string `json:"subject"`
	Code     string `json:"code,omitempty"`
	Text     string `json:"text"`
	NextStep string `json:"nextstep,omitempty"`
}

func passed(subject, text string) Finding {
	return Finding{Result: Passed, Subject: subject, Text: text}
}

func failed(subject string, problem message.Problem) Finding {
	return Finding{Failed, subject, problem.Code, problem.Text, problem.NextStep}
}

func warning(subject string, problem message.Problem) Finding {
	return Finding{Warning, subject, problem.Code, problem.Text, problem.NextStep}
}

// Report is all that a check found.
type Report struct {
	OK       bool      `json:"ok"`
	Findings []Finding `json:"findings"`
	// Outage and Uplink are nil if the config cannot be read.
	Outage *Outage  `json:"outage,omitempty"`
	Uplink *Traffic `json:"uplink,omitempty"`
}

// Options say what Check does beyond reading the config.
type Options struct {
	// Connect tries the brokers, the addresses, the data folder and the scales.
	Connect bool
	Load    Load
}

// Refused is the report on a config that cannot be read. It has a finding for each mistake.
func Refused(err error) Report {
	joined, several := err.(interface{ Unwrap() []error })
	if !several {
		return Report{Findings: []Finding{{Result: Failed, Subject: "config", Code: "config_invalid", Text: err.Error()}}}
	}
	var report Report
	for _, mistake := range joined.Unwrap() {
		report.Findings = append(report.Findings, Refused(mistake).Findings...)
	}
	return report
}

// Check examines the config that was loaded from path. It changes nothing on this machine, and
// leaves a running agent's ports and sessions alone.
func Check(ctx context.Context, path string, cfg *config.Config, options Options) Report {
	findings := checkClashes(cfg)
	if options.Connect {
		if err := cfg.CheckLoop(ctx); err != nil {
			findings = append(findings, Refused(err).Findings...)
		}
	}
	if len(findings) == 0 {
		findings = append(findings, passed("config", path+" is valid, for the gateway "+cfg.Site+"/"+cfg.Gateway))
	}
	findings = append(findings, checkPushed(cfg)...)
	findings = append(findings, checkRoutes(cfg)...)
	disk := diskOf(string(cfg.DataDir))
	findings = append(findings, disk.warnings(path, cfg)...)
	if options.Connect {
		findings = append(findings, checkDataDir(cfg))
		findings = append(findings, tryAll(ctx, cfg)...)
	}
	load := options.Load
	if !source.TakesMessages(cfg) {
		load.Devices = 0
	}
	return Report{
		OK:       !slices.ContainsFunc(findings, func(f Finding) bool { return f.Result == Failed }),
		Findings: findings,
		Outage:   new(estimateOutage(cfg, load, min(cfg.Buffer.Capacity(), disk.free))),
		Uplink:   new(estimateTraffic(cfg, load)),
	}
}

// checkRoutes warns of each route that no message can reach.
func checkRoutes(cfg *config.Config) (findings []Finding) {
	for i := range cfg.Routes {
		if problem := source.CheckRoute(cfg, cfg.Routes[i].Filter()); problem != nil {
			findings = append(findings, warning(fmt.Sprintf("routes[%d]", i), *problem))
		}
	}
	return findings
}

// listenAddress is an address that the agent binds.
type listenAddress struct {
	key, address string
	// optional is set where the agent starts without it.
	optional bool
}

// listenAddresses lists the sources' addresses, and then the status page's.
func listenAddresses(cfg *config.Config) (addresses []listenAddress) {
	for _, each := range source.Addresses(cfg) {
		addresses = append(addresses, listenAddress{key: each.Key, address: each.Address})
	}
	if page := cfg.HTTP.Address(); page != "" {
		addresses = append(addresses, listenAddress{key: "http.listen", address: page, optional: cfg.HTTP.Listen == ""})
	}
	return addresses
}

func (l listenAddress) failed(problem message.Problem) Finding {
	if l.optional {
		return warning(l.key, problem)
	}
	return failed(l.key, problem)
}

func checkClashes(cfg *config.Config) (findings []Finding) {
	addresses := listenAddresses(cfg)
	for i, one := range addresses {
		for _, earlier := range addresses[:i] {
			if clash(one.address, earlier.address) {
				findings = append(findings, one.failed(message.Problem{
					Code: "port_used_twice", Text: fmt.Sprintf("%s uses the same port as %s", one.address, earlier.key),
					NextStep: "Give each a port of its own.",
				}))
			}
		}
	}
	return findings
}

// clash reports whether two valid addresses cannot both be bound. It looks up no name.
func clash(a, b string) bool {
	hostA, portA := splitListen(a)
	hostB, portB := splitListen(b)
	return portA == portB && portA != "0" && (hostA == hostB || hostA == "" || hostB == "")
}

// splitListen gives an empty host for all of the machine's addresses.
func splitListen(address string) (host, port string) {
	host, port, _ = net.SplitHostPort(address)
	switch {
	case net.ParseIP(host).IsUnspecified():
		return "", port
	case host == "localhost":
		return "127.0.0.1", port
	}
	return host, port
}
