package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend"
	"github.com/weighbridge-io/weighbridge/bridge/backend/setup"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

func newTopologyCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:   "topology",
		Short: "Set up RabbitMQ's exchanges and queues from a short file",
		Example: `  weighbridge-backend topology apply topology.yaml --users --management http://rabbit1:15672
  weighbridge-backend topology apply topology.yaml --site plant1 --centre amqps://... --management http://localhost:15672
  weighbridge-backend topology check topology.yaml
  weighbridge-backend topology export topology.yaml > definitions.json
  weighbridge-backend topology permissions topology.yaml`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(
		newSetupCommand(o, "apply", "Declare what is missing; never delete a queue or a message", setup.Setup.Apply),
		newSetupCommand(o, "check", "Say where the broker differs from the file, and change nothing", setup.Setup.Check),
		newDefinitionsCommand(o),
		newPermissionsCommand(o),
	)
	for _, each := range command.Commands() {
		each.Args = cobra.MaximumNArgs(1)
		each.PreRun = func(_ *cobra.Command, args []string) { o.file = cmp.Or(append(args, o.file)...) }
	}
	return command
}

// userFlags widen the file's list of users.
type userFlags struct {
	gateways []string
	archive  bool
}

func newUserFlags(command *cobra.Command) *userFlags {
	flags := &userFlags{}
	command.Flags().StringArrayVar(&flags.gateways, "gateway", nil, "a further `SITE/GATEWAY`")
	command.Flags().BoolVar(&flags.archive, "archive", false, "let consumers read the archive, as from and replay need")
	return flags
}

func (f *userFlags) addGateways(planned *topology.Config) error {
	for _, text := range f.gateways {
		var gateway topology.GatewayName
		if err := gateway.UnmarshalText([]byte(text)); err != nil {
			return fmt.Errorf("--gateway: %w", err)
		}
		if !slices.Contains(planned.Gateways, gateway) {
			planned.Gateways = append(planned.Gateways, gateway)
		}
	}
	return nil
}

func (f *userFlags) grants(config backend.Config, planned topology.Config) []setup.Grant {
	_, group := config.WithHistory()
	return setup.Grants(planned, setup.GrantOptions{Archive: f.archive, Monitoring: group.Name})
}

// centreFlag is not a key of the file, which all sites share, as it holds one site's password.
func centreFlag(command *cobra.Command) func() settings.URL {
	centre := command.Flags().String("centre", "", "with --site, the AMQP `URL` at which that site reaches the centre (or $"+envCentre+")")
	return func() settings.URL { return settings.URL(cmp.Or(*centre, os.Getenv(envCentre))) }
}

func newSetupCommand(o *options, name, short string, run func(setup.Setup, context.Context) (setup.Report, error)) *cobra.Command {
	command := &cobra.Command{Use: name + " [FILE]", Short: short}
	o.managementFlag(command, "for bindings, policies, users and sites")
	withUsers := command.Flags().Bool("users", false, "also a user with the least rights for each gateway, site, group and tool")
	users := newUserFlags(command)
	centre := centreFlag(command)
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := o.loadWithBroker()
		if err != nil {
			return err
		}
		planned := config.Consumer.Topology
		if err := users.addGateways(&planned); err != nil {
			return err
		}
		wanted := setup.Setup{AMQP: config.Consumer.AMQP, Management: config.Management, Topology: planned, Centre: centre()}
		if *withUsers {
			wanted.Users = users.grants(config, planned)
		}
		report, err := run(wanted, command.Context())
		if err != nil {
			printLogins(command, report.Logins)
			return err
		}
		if *asJSON {
			err = printJSON(command, report)
		} else {
			printLogins(command, report.Logins)
			printSetup(command, report, planned)
		}
		if len(report.Problems) > 0 {
			return errors.New("the broker does not match the topology")
		}
		return err
	}
	return command
}

func printLogins(command *cobra.Command, logins []setup.Login) {
	for _, login := range logins {
		say(command, "new user: %s  password: %s", login.User, login.Password)
	}
	if len(logins) > 0 {
		say(command, "note: these passwords are not shown again")
	}
}

func printSetup(command *cobra.Command, report setup.Report, planned topology.Config) {
	for _, problem := range report.Problems {
		say(command, "problem: %s", problem)
	}
	for _, note := range report.Notes {
		say(command, "note: %s", note)
	}
	if plan := planned.Plan(); len(report.Problems) == 0 {
		say(command, "ok: %d exchanges and %d queues match (groups: %d, gateways: %d)",
			len(plan.Exchanges), len(plan.Queues), len(planned.Groups), len(planned.Gateways))
	}
}

// vhostFlag gives the virtual host for output that needs no connection.
func vhostFlag(command *cobra.Command) func(backend.Config) string {
	vhost := command.Flags().String("vhost", "", "the virtual `host` (default that of the AMQP URL, or /)")
	return func(config backend.Config) string {
		for _, address := range config.Consumer.AMQP.URLs {
			if uri, err := setup.ParseURI(address); err == nil {
				return cmp.Or(*vhost, uri.Vhost)
			}
		}
		return cmp.Or(*vhost, "/")
	}
}

func newDefinitionsCommand(o *options) *cobra.Command {
	command := &cobra.Command{Use: "export [FILE]", Short: "Print the topology for `rabbitmqctl import_definitions`"}
	vhost, centre := vhostFlag(command), centreFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := o.load()
		if err != nil {
			return err
		}
		definitions := config.Consumer.Topology.Definitions(vhost(config))
		if site, atSite := config.Consumer.Topology.Here(); atSite {
			address, err := setup.CentreURI(centre())
			if err != nil {
				return err
			}
			definitions.Parameters = site.Shovels(vhost(config), address)
		}
		encoder := json.NewEncoder(command.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(definitions)
	}
	return command
}

func newPermissionsCommand(o *options) *cobra.Command {
	command := &cobra.Command{Use: "permissions [FILE]", Short: "Print the rights that `apply --users` gives, as rabbitmqctl commands"}
	users := newUserFlags(command)
	vhost, asJSON := vhostFlag(command), jsonFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := o.load()
		if err != nil {
			return err
		}
		planned := watchedTopology(config)
		if err := users.addGateways(&planned); err != nil {
			return err
		}
		grants := users.grants(config, planned)
		if *asJSON {
			return printJSON(command, grants)
		}
		if len(planned.Gateways) == 0 {
			say(command, "# For a gateway, list it in the file or give --gateway SITE/GATEWAY.")
		}
		for _, grant := range grants {
			printGrant(command, vhost(config), grant)
		}
		return nil
	}
	return command
}

func printGrant(command *cobra.Command, vhost string, grant setup.Grant) {
	say(command, "# %s %s", grant.Role, grant.User)
	say(command, "rabbitmqctl set_permissions -p %s", shellWords(vhost, grant.User, grant.Configure, grant.Write, grant.Read))
	for _, topic := range grant.Topics {
		say(command, "rabbitmqctl set_topic_permissions -p %s", shellWords(vhost, grant.User, topic.Exchange, topic.Write, topic.Read))
	}
}

func shellWords(words ...string) string {
	for i, word := range words {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(words, " ")
}
