// Package setup makes a broker match a topology file, and says where it does not.
package setup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/archive"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// Setup is one broker and what it should hold.
type Setup struct {
	AMQP       link.Config
	Management Management
	Topology   topology.Config
	// Users are left alone if there are none here.
	Users []Grant
	// Centre is how a site's broker reaches the centre. Check can do without it.
	Centre settings.URL
}

// Report is the outcome of Apply or Check.
type Report struct {
	// Problems is empty if the broker matches, as far as could be seen.
	Problems []string `json:"problems"`
	// Notes tell what was changed besides declaring, and what could not be seen.
	Notes  []string `json:"notes"`
	Logins []Login  `json:"logins,omitempty"`
}

func (r *Report) problem(format string, values ...any) {
	r.Problems = append(r.Problems, fmt.Sprintf(format, values...))
}

func (r *Report) note(format string, values ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, values...))
}

// run is one Apply or Check.
type run struct {
	Setup
	Report
	plan topology.Plan
	conn *link.Conn
	// api is nil without a management URL.
	api *api
}

// Apply declares what is missing, and then checks. With the management API it also sets the
// archive's retention, the users and a site's shovels, and removes bindings that the file no longer
// has. It never deletes a queue or a message. Even with an error, the report has any new logins.
func (s Setup) Apply(ctx context.Context) (Report, error) {
	return s.connected(ctx, func(r *run) (err error) {
		// Whatever can refuse the input comes before the first change.
		var shovels []topology.Shovel
		if site, atSite := r.Topology.Here(); atSite {
			if shovels, err = r.plannedShovels(ctx, site); err != nil {
				return err
			}
		}
		var missingUsers []string
		if len(r.Users) > 0 {
			if missingUsers, err = r.missingUsers(ctx); err != nil {
				return err
			}
		}
		if err := r.declare(ctx); err != nil {
			return err
		}
		if r.api != nil {
			if err := r.setRetention(ctx); err != nil {
				return err
			}
			if err := r.removeStaleBindings(ctx); err != nil {
				return err
			}
			if err := r.applyUsers(ctx, missingUsers); err != nil {
				return err
			}
		}
		if len(shovels) > 0 {
			if err := r.applyShovels(ctx, shovels); err != nil {
				return err
			}
		}
		return r.check(ctx, r.problem)
	})
}

// declare also says which new groups come too late for what the archive holds.
func (r *run) declare(ctx context.Context) error {
	var advice []string
	_, archived := r.inspect(topology.QueueArchive)
	for _, group := range r.Topology.Groups {
		selection := group.Selection()
		if _, exists := r.inspect(group.Queues()[0]); !exists && len(selection.Events)+len(selection.Aggregates) > 0 {
			advice = append(advice, fmt.Sprintf("the group %s is new, and has missed what was sent before. To give it that, run "+
				"`weighbridge-backend replay --from first --group %[1]s --config FILE`", group.Name))
		}
	}
	if site, atSite := r.Topology.Here(); atSite {
		if _, exists := r.inspect(topology.QueueToCentre); !exists {
			advice = append(advice, "the link is new, and the centre has missed what was sent before. To give its history that, run "+
				"`weighbridge-backend replay --from first --site "+site.Name+" --config FILE --database CENTRE'S` against this broker")
		}
	}
	if err := r.plan.Declare(r.conn); err != nil {
		return err
	}
	if !archived || len(advice) == 0 {
		return nil
	}
	// A user who may not read the archive gets the advice in any case.
	if count, err := archive.Count(ctx, r.conn); err != nil || count > 0 {
		r.Notes = append(r.Notes, advice...)
	}
	return nil
}

func (r *run) inspect(name string) (queue amqp.Queue, exists bool) {
	channel, err := r.conn.Channel()
	if err != nil {
		return queue, false // The next step on the connection reports it.
	}
	defer func() { _ = channel.Close() }()
	queue, err = channel.QueueDeclarePassive(name, true, false, false, false, nil)
	return queue, err == nil
}

// Check changes nothing.
func (s Setup) Check(ctx context.Context) (Report, error) {
	return s.connected(ctx, func(r *run) error { return r.check(ctx, r.note) })
}

func (s Setup) connected(ctx context.Context, work func(*run) error) (report Report, err error) {
	r := &run{Setup: s, plan: s.Topology.Plan(), Report: Report{Problems: []string{}, Notes: []string{}}}
	if _, atSite := s.Topology.Here(); (atSite || len(s.Users) > 0) && s.Management.URL == "" {
		return r.Report, errors.New("--users and --site need --management, such as http://rabbit1:15672")
	}
	if r.conn, err = link.Dial(ctx, s.AMQP, "weighbridge topology"); err != nil {
		return r.Report, err
	}
	defer func() { _ = r.conn.Close() }()
	defer context.AfterFunc(ctx, func() { r.conn.Abort(context.Cause(ctx)) })()
	if s.Management.URL != "" {
		if r.api, err = s.Management.open(r.conn.URL); err != nil {
			return r.Report, err
		}
	}
	err = work(r)
	return r.Report, err
}

// check tells unsure of a retention that only a policy, which it cannot see, could have set.
func (r *run) check(ctx context.Context, unsure func(string, ...any)) error {
	differences, err := r.plan.Compare(r.conn)
	if err != nil {
		return err
	}
	declaredOtherwise := false
	for _, difference := range differences {
		switch {
		case difference.Detail == "":
			r.problem("%s is missing; run `weighbridge-backend topology apply`", difference.Thing)
		case difference.Thing == "queue "+topology.QueueArchive && !strings.Contains(difference.Detail, "x-queue-type"):
			declaredOtherwise = true
		default:
			r.problem("%s differs, and RabbitMQ cannot change it; match the file to it, or drain and delete it (%s)",
				difference.Thing, difference.Detail)
		}
	}
	r.checkSiteLinks()
	retentionIsOurs := r.Topology.Archive != topology.Archive{}
	if r.api == nil {
		r.note("AMQP cannot list bindings or policies; give --management to have those checked, and stale bindings removed")
		if declaredOtherwise && retentionIsOurs {
			policy := r.Topology.Archive.Policy()
			definition, _ := json.Marshal(policy.Definition) // Text and a number cannot fail.
			unsure("the archive was made with another retention, which only a policy can change: give --management, or run "+
				"`rabbitmqctl set_policy -p VHOST --apply-to queues --priority %d %s '%s' '%s'` and take archive out of the file",
				policy.Priority, policy.Name, policy.Pattern, definition)
		}
		return nil
	}
	if retentionIsOurs {
		if err := r.checkRetention(ctx, declaredOtherwise); err != nil {
			return err
		}
	}
	if err := r.checkBindings(ctx); err != nil {
		return err
	}
	if len(r.Users) > 0 {
		if err := r.checkUsers(ctx); err != nil {
			return err
		}
	}
	if site, atSite := r.Topology.Here(); atSite {
		if err := r.checkShovels(ctx, site); err != nil {
			return err
		}
	}
	return r.checkPolicies(ctx)
}

// bindings returns those of the plan that the broker lacks, and those into the file's groups and
// link that the plan lacks.
func (r *run) bindings(ctx context.Context) (missing, stale []topology.Binding, err error) {
	listed, err := list[topology.BindingDefinition](ctx, r.api, "bindings")
	if err != nil {
		return nil, nil, err
	}
	planned, present := map[string]bool{}, map[string]bool{}
	for _, binding := range r.plan.Bindings {
		planned[binding.String()] = true
	}
	_, atSite := r.Topology.Here()
	selecting := map[string]bool{topology.QueueToCentre: atSite, topology.QueueRecentToCentre: atSite}
	for _, group := range r.Topology.Groups {
		selecting[group.Exchange()] = true
	}
	for _, definition := range listed {
		binding := definition.Binding()
		present[binding.String()] = true
		if binding.ToExchange && selecting[binding.Destination] && !planned[binding.String()] {
			stale = append(stale, binding)
		}
	}
	missing = slices.DeleteFunc(slices.Clone(r.plan.Bindings), func(binding topology.Binding) bool { return present[binding.String()] })
	return missing, stale, nil
}

func (r *run) removeStaleBindings(ctx context.Context) error {
	_, stale, err := r.bindings(ctx)
	for _, binding := range stale {
		if err := binding.Remove(r.conn); err != nil {
			return fmt.Errorf("remove %s: %w", binding, err)
		}
		r.note("removed %s", binding)
	}
	return err
}

func (r *run) checkBindings(ctx context.Context) error {
	missing, stale, err := r.bindings(ctx)
	for _, binding := range missing {
		r.problem("%s is missing; run `weighbridge-backend topology apply`", binding)
	}
	for _, binding := range stale {
		r.problem("%s is not in the file; `weighbridge-backend topology apply` removes it", binding)
	}
	return err
}
