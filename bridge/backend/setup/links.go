package setup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

const (
	// linkHeartbeat, in seconds, lets both brokers give up a silent link within half a minute.
	linkHeartbeat = "10"
	// linkStartWait is how long Apply gives new shovels to connect.
	linkStartWait = 15 * time.Second
)

// CentreURI makes the URI with which a site's shovels reach the centre. Its error never quotes it.
func CentreURI(centre settings.URL) (string, error) {
	if centre == "" {
		return "", errors.New("a site needs --centre: the AMQP URL at which its broker reaches the centre's")
	}
	address, err := centre.Parse()
	if err != nil {
		return "", fmt.Errorf("--centre: %w", err)
	}
	if !slices.Contains([]string{"amqp", "amqps"}, address.Scheme) || address.User == nil {
		return "", errors.New("--centre must look like amqps://user:password@host/vhost")
	}
	// To a shovel, a lone slash is a virtual host with no name.
	if address.Path == "/" {
		address.Path = ""
	}
	if !address.Query().Has("heartbeat") {
		address.RawQuery = strings.TrimPrefix(address.RawQuery+"&heartbeat="+linkHeartbeat, "&")
	}
	return address.String(), nil
}

// plannedShovels makes sure that the site's broker can run them, and changes nothing.
func (r *run) plannedShovels(ctx context.Context, site topology.Site) ([]topology.Shovel, error) {
	centre, err := CentreURI(r.Centre)
	if err != nil {
		return nil, err
	}
	_, err = r.shovelStates(ctx)
	return site.Shovels(r.api.vhost, centre), err
}

// applyShovels leaves alone those that are as planned, since setting a shovel restarts it.
func (r *run) applyShovels(ctx context.Context, planned []topology.Shovel) error {
	present, err := get[topology.Shovel](ctx, r.api, "parameters", "shovel", r.api.vhost)
	if err != nil {
		return err
	}
	for _, shovel := range planned {
		if slices.ContainsFunc(present, func(other topology.Shovel) bool { return sameJSON(shovel, other) }) {
			continue
		}
		if err := put(ctx, r.api, shovel, "parameters", "shovel", r.api.vhost, shovel.Name); err != nil {
			return fmt.Errorf("set up the shovel %s: %w", shovel.Name, err)
		}
	}
	for deadline := time.Now().Add(linkStartWait); time.Now().Before(deadline); {
		states, err := r.shovelStates(ctx)
		starting := slices.ContainsFunc(planned, func(shovel topology.Shovel) bool { return !running(states[shovel.Name]) })
		if err != nil || !starting {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(250 * time.Millisecond):
		}
	}
	return nil
}

func running(state string) bool { return state == "running" || state == "flow" }

func (r *run) shovelStates(ctx context.Context) (map[string]string, error) {
	type listedShovel struct {
		Name  string `json:"name"`
		State string `json:"state"`
	}
	listed, err := list[listedShovel](ctx, r.api, "shovels")
	if errors.Is(err, errNoSuchPath) {
		return nil, errors.New("the site's broker has no shovels; run `rabbitmq-plugins enable rabbitmq_shovel rabbitmq_shovel_management` there")
	}
	states := map[string]string{}
	for _, shovel := range listed {
		states[shovel.Name] = shovel.State
	}
	return states, err
}

// checkShovels compares the centre's address only if it was given, and never its password.
func (r *run) checkShovels(ctx context.Context, site topology.Site) error {
	states, err := r.shovelStates(ctx)
	if err != nil {
		return err
	}
	present, err := get[topology.Shovel](ctx, r.api, "parameters", "shovel", r.api.vhost)
	if err != nil {
		return err
	}
	var centre string
	if r.Centre != "" {
		if centre, err = CentreURI(r.Centre); err != nil {
			return err
		}
	}
	for _, wanted := range site.Shovels(r.api.vhost, centre) {
		at := slices.IndexFunc(present, func(shovel topology.Shovel) bool { return shovel.Name == wanted.Name })
		switch {
		case at < 0 || !sameShovel(wanted.Value, present[at].Value):
			r.problem("the shovel %s is missing or differs; run `weighbridge-backend topology apply --site %s`", wanted.Name, site.Name)
		case !running(states[wanted.Name]):
			r.problem("the shovel %s does not reach the centre; check the line and the login in --centre, and that "+
				"`topology apply` has run at the centre. The site's RabbitMQ log has the reason", wanted.Name)
		}
	}
	return nil
}

func sameShovel(wanted, present topology.ShovelSettings) bool {
	sameEnds := sameBroker(wanted.From, present.From) && sameBroker(wanted.To, present.To)
	present.From, present.To = wanted.From, wanted.To
	return sameEnds && sameJSON(wanted, present)
}

// sameJSON compares what we planned with what was read back, whose numbers have other types.
func sameJSON[T any](one, other T) bool {
	first, err := json.Marshal(one)
	second, otherErr := json.Marshal(other)
	return err == nil && otherErr == nil && bytes.Equal(first, second)
}

func sameBroker(wanted, present string) bool {
	one, err := url.Parse(wanted)
	other, otherErr := url.Parse(present)
	if err != nil || otherErr != nil {
		return false
	}
	return wanted == "" || one.Redacted() == other.Redacted()
}

// checkSiteLinks says, at the centre, which sites are not connected. That is theirs to mend.
func (r *run) checkSiteLinks() {
	for _, site := range r.Topology.Sites {
		if queue, exists := r.inspect(site.CommandQueue()); exists && queue.Consumers == 0 {
			r.note("the link of site %s is down; to set it up, run `weighbridge-backend topology apply --site %[1]s` against its broker", site.Name)
		}
	}
}
