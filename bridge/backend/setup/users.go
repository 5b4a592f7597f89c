package setup

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// Grant is one user's least rights.
type Grant struct {
	Role string `json:"role"`
	User string `json:"user"`
	topology.Rights
}

// Login is a user that was just made. Nothing else keeps its password.
type Login struct {
	User     string `json:"user"`
	Password string `json:"password"`
}

// GrantOptions widens the consumers' rights.
type GrantOptions struct {
	// Archive lets them read the archive.
	Archive bool
	// Monitoring names the group whose consumer also serves the monitor's metrics.
	Monitoring string
}

// Grants lists the users of one broker.
func Grants(planned topology.Config, options GrantOptions) []Grant {
	var grants []Grant
	for _, gateway := range planned.DirectGateways() {
		rights := topology.GatewayRights(gateway)
		if planned.TakesPushes(gateway) {
			rights = rights.AlsoReading(topology.PushQueue(gateway))
		}
		grants = append(grants, Grant{"gateway", gateway.Key(), rights})
	}
	for _, site := range planned.Sites {
		rights := topology.LinkRights(site)
		if len(planned.PushedAt(site.Name)) > 0 {
			rights = rights.AlsoReading(site.PushQueue())
		}
		grants = append(grants, Grant{"link", site.User(), rights})
	}
	var alsoRead []string
	if options.Archive {
		alsoRead = append(alsoRead, topology.QueueArchive)
	}
	for _, group := range planned.Groups {
		rights := topology.ConsumerRights(group, alsoRead...)
		if group.Name == options.Monitoring {
			rights = rights.With(topology.MonitorRights())
		}
		grants = append(grants, Grant{"consumer", group.Name, rights})
	}
	tools := []Grant{
		{"sender", "commands", topology.SenderRights()},
		{"monitor", "monitor", topology.MonitorRights()},
		{"tail", "tail", topology.TailRights()},
		{"dead", "dead", topology.DeadRights(planned.Groups)},
	}
	if slices.ContainsFunc(planned.Gateways, func(name topology.GatewayName) bool { return planned.TakesPushes(message.Gateway(name)) }) {
		tools = append(tools, Grant{"pusher", "push", topology.PusherRights()})
	}
	for _, tool := range tools {
		// A group keeps its name. No group's name has a tilde.
		if _, taken := planned.Group(tool.User); taken {
			tool.User = "tool~" + tool.User
		}
		grants = append(grants, tool)
	}
	return grants
}

type listedUser struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

// missingUsers also refuses to narrow the rights of someone who administers the broker.
func (r *run) missingUsers(ctx context.Context) (missing []string, err error) {
	users, err := get[listedUser](ctx, r.api, "users")
	if err != nil {
		return nil, err
	}
	for _, grant := range r.Users {
		at := slices.IndexFunc(users, func(user listedUser) bool { return user.Name == grant.User })
		switch {
		case at < 0:
			missing = append(missing, grant.User)
		case slices.Contains(users[at].Tags, "administrator") || grant.User == r.api.login.Username():
			return nil, fmt.Errorf("the user %s administers RabbitMQ, and would be left with a %s's rights; rename one of the two",
				grant.User, grant.Role)
		}
	}
	return missing, nil
}

// applyUsers makes the missing users, and sets everyone's rights. It changes no password.
func (r *run) applyUsers(ctx context.Context, missing []string) error {
	for _, name := range missing {
		login := Login{User: name, Password: rand.Text()}
		if err := put(ctx, r.api, map[string]string{"password": login.Password, "tags": ""}, "users", name); err != nil {
			return err
		}
		r.Logins = append(r.Logins, login)
	}
	for _, grant := range r.Users {
		// The limits on keys come first, so that the user is never without them.
		for _, topic := range grant.Topics {
			if err := put(ctx, r.api, topic, "topic-permissions", r.api.vhost, grant.User); err != nil {
				return err
			}
		}
		names := topology.Rights{Configure: grant.Configure, Write: grant.Write, Read: grant.Read}
		if err := put(ctx, r.api, names, "permissions", r.api.vhost, grant.User); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) checkUsers(ctx context.Context) error {
	type listedRight struct {
		User string `json:"user"`
		// Exchange is empty for the rights on names.
		Exchange  string `json:"exchange"`
		Configure string `json:"configure"`
		Write     string `json:"write"`
		Read      string `json:"read"`
	}
	present := map[listedRight]bool{}
	for _, kind := range []string{"permissions", "topic-permissions"} {
		rights, err := get[listedRight](ctx, r.api, "vhosts", r.api.vhost, kind)
		if err != nil {
			return err
		}
		for _, right := range rights {
			present[right] = true
		}
	}
	for _, grant := range r.Users {
		matches := present[listedRight{User: grant.User, Configure: grant.Configure, Write: grant.Write, Read: grant.Read}]
		for _, topic := range grant.Topics {
			matches = matches && present[listedRight{User: grant.User, Exchange: topic.Exchange, Write: topic.Write, Read: topic.Read}]
		}
		if !matches {
			r.problem("the user %s is missing, or has other rights than a %s's; run `weighbridge-backend topology apply --users`", grant.User, grant.Role)
		}
	}
	return nil
}
