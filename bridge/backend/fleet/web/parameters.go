package web

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/archive"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	usualLimit = 100
	maxLimit   = 1000
)

// parameters reads a request's query. An empty value is as none. The first fault is kept for check.
type parameters struct {
	values url.Values
	// known has the names that were asked for.
	known []string
	err   error
}

func parametersOf(request *http.Request) *parameters {
	values, err := url.ParseQuery(request.URL.RawQuery)
	return &parameters{values: values, err: err}
}

// check also refuses a name that nobody asked for: a misspelt cursor would give every weighing again.
func (p *parameters) check() error {
	for _, name := range slices.Sorted(maps.Keys(p.values)) {
		switch {
		case !slices.Contains(p.known, name):
			return fmt.Errorf("%.40q is not one of the parameters %s", name, strings.Join(p.known, ", "))
		case len(p.values[name]) > 1:
			return fmt.Errorf("%s: may be given only once", name)
		}
	}
	return p.err
}

func (p *parameters) refuse(name string, err error) {
	if err != nil && p.err == nil {
		p.err = fmt.Errorf("%s: %w", name, err)
	}
}

func (p *parameters) text(name string) string {
	if !slices.Contains(p.known, name) {
		p.known = append(p.known, name)
	}
	return p.values.Get(name)
}

func (p *parameters) require(names ...string) {
	for _, name := range names {
		if p.text(name) == "" {
			p.refuse(name, errors.New("is required"))
		}
	}
}

// number is usual if it is not given, and else from 1 to most.
func (p *parameters) number(name string, usual, most int) int {
	number, err := strconv.Atoi(cmp.Or(p.text(name), strconv.Itoa(usual)))
	if err != nil || number < 1 || number > most {
		p.refuse(name, fmt.Errorf("must be a whole number from 1 to %d", most))
	}
	return number
}

func (p *parameters) limit() int { return p.number("limit", usualLimit, maxLimit) }

func (p *parameters) zone() *time.Location {
	zone, err := time.LoadLocation(p.text("zone"))
	if err != nil {
		p.refuse("zone", fmt.Errorf("%.60q is not a time zone such as Europe/Berlin or UTC", p.text("zone")))
		return time.UTC
	}
	return zone
}

func (p *parameters) time(name string, zone *time.Location) message.Time {
	if p.text(name) == "" {
		return 0
	}
	parsed, err := archive.ParseTimeIn(p.text(name), zone)
	if err != nil {
		p.refuse(name, fmt.Errorf("%w; in a URL, write + as %%2B", err))
	}
	return parsed
}

func (p *parameters) filter() history.Filter {
	zone := p.zone()
	filter := history.Filter{
		Gateway: message.Gateway{Site: p.text("site"), Name: p.text("gateway")}, Device: p.text("device"),
		From: p.time("from", zone), To: p.time("to", zone),
	}
	p.err = cmp.Or(p.err, filter.Validate())
	return filter
}

func (p *parameters) weighingFilter() history.WeighingFilter {
	filter := history.WeighingFilter{Filter: p.filter(), Order: p.text("order"), Check: strings.ToLower(p.text("check"))}
	if !slices.Contains([]string{"", "under", "in", "over"}, filter.Check) {
		p.refuse("check", errors.New("must be under, in or over"))
	}
	if label := p.text("label"); label != "" {
		name, value, _ := strings.Cut(label, ":")
		filter.Label, filter.LabelValue = strings.TrimSpace(name), strings.TrimSpace(value)
		if filter.Label == "" || filter.LabelValue == "" {
			p.refuse("label", errors.New("must be NAME:VALUE, such as plate:M-AB 123"))
		}
	}
	return filter
}
