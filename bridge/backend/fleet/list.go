// Package fleet tells how every gateway is doing, from their health reports and the history, and
// what else needs a person: dead letters and holes in the history.
package fleet

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// Horizon is how long a silent gateway stays on the list, and a hole on the page.
const Horizon = 30 * 24 * time.Hour

// List is every gateway, those in trouble first.
type List struct {
	Time message.Time `json:"time"`
	// Listening says that health reports are being heard now.
	Listening bool      `json:"listening"`
	Gateways  []Gateway `json:"gateways"`
}

// newList lists the gateways that have reported or sent values, and those of the topology.
func newList(reports history.HealthReports, planned topology.Config, now message.Time) List {
	// A listener saves what it knows each saveInterval, so a few of those may have passed.
	list := List{Time: now, Listening: now.Sub(reports.Until) < 4*saveInterval, Gateways: []Gateway{}}
	var listened time.Duration
	if list.Listening {
		listened = reports.Until.Sub(reports.Since)
	}
	all := map[message.Gateway]history.HealthReport{}
	for _, name := range planned.Gateways {
		all[message.Gateway(name)] = history.HealthReport{}
	}
	for name, report := range reports.Gateways {
		if !report.Forgotten {
			all[name] = report
		}
	}
	for name, report := range all {
		list.Gateways = append(list.Gateways, describe(name, report, reports.Pushed[name], now, listened))
	}
	slices.SortFunc(list.Gateways, func(a, b Gateway) int {
		return cmp.Or(cmp.Compare(a.State.rank(), b.State.rank()), cmp.Compare(a.Site, b.Site), cmp.Compare(a.Gateway, b.Gateway))
	})
	return list
}

// merge adds what is heard to what is stored. Of two reports of a gateway, the later one counts.
func merge(stored, heard history.HealthReports, now message.Time) history.HealthReports {
	merged := history.HealthReports{
		Gateways: map[message.Gateway]history.HealthReport{}, Pushed: stored.Pushed, Since: heard.Since, Until: heard.Until,
	}
	maps.Copy(merged.Gateways, stored.Gateways)
	for name, report := range heard.Gateways {
		if report.Heard > merged.Gateways[name].Heard && now.Sub(report.Heard) < Horizon {
			merged.Gateways[name] = report
		}
	}
	return merged
}
