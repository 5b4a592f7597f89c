package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend"
	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/archive"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

const (
	envConfig     = "WEIGHBRIDGE_BACKEND_CONFIG"
	envURL        = "WEIGHBRIDGE_AMQP_URL"
	envDatabase   = "WEIGHBRIDGE_DATABASE"
	envCentre     = "WEIGHBRIDGE_CENTRE_URL"
	envManagement = "WEIGHBRIDGE_MANAGEMENT_URL"
)

// options are the flags that stand in for the config file's settings. A flag wins over the file,
// and the file over the environment.
type options struct {
	file, database, management, listen, site string
	urls                                     []string
}

func newOptions(root *cobra.Command) *options {
	o := &options{}
	flags := root.PersistentFlags()
	flags.StringVarP(&o.file, "config", "c", "", "the config or topology `file` (or $"+envConfig+")")
	flags.StringArrayVar(&o.urls, "url", nil, "RabbitMQ's AMQP `URL`, once for each node (or $"+envURL+")")
	flags.StringVar(&o.site, "site", "", "the `site` of the topology file whose own broker this is (default the centre's)")
	cobra.CheckErr(root.MarkPersistentFlagFilename("config", "yaml", "yml"))
	return o
}

func (o *options) managementFlag(command *cobra.Command, purpose string) {
	command.PersistentFlags().StringVar(&o.management, "management", "", "the management API's `URL`, "+purpose+" (or $"+envManagement+")")
}

func (o *options) databaseFlag(command *cobra.Command) {
	command.PersistentFlags().StringVar(&o.database, "database", "",
		"an SQLite `file` or a postgres:// URL (or $"+envDatabase+"; default "+history.DefaultFile+")")
}

// load is for commands that need no broker.
func (o *options) load() (config backend.Config, err error) {
	if file := cmp.Or(o.file, os.Getenv(envConfig)); file != "" {
		if err := settings.Load(file, &config); err != nil {
			return config, err
		}
	}
	if o.site != "" {
		if config.Consumer.Topology, err = config.Consumer.Topology.At(o.site); err != nil {
			return config, err
		}
	}
	urls, broker := o.urls, &config.Consumer.AMQP
	if len(urls) == 0 && len(broker.URLs) == 0 {
		urls = strings.Fields(os.Getenv(envURL))
	}
	if len(urls) > 0 {
		broker.URLs = nil
	}
	for _, address := range urls {
		broker.URLs = append(broker.URLs, settings.URL(address))
	}
	config.Management.URL = cmp.Or(settings.URL(o.management), config.Management.URL, settings.URL(os.Getenv(envManagement)))
	config.HTTP.Listen = cmp.Or(o.listen, config.HTTP.Listen)
	if o.database != "" || config.History.Location == (history.Location{}) {
		config.History.Location, err = history.ParseLocation(cmp.Or(o.database, os.Getenv(envDatabase)))
	}
	return config, errors.Join(err, config.HTTP.Validate())
}

func (o *options) loadWithBroker() (backend.Config, error) {
	config, err := o.loadWithAnyBroker()
	if err == nil && len(config.Consumer.AMQP.URLs) == 0 {
		return config, errors.New("name RabbitMQ with --url amqp://user:password@host/, $" + envURL + ", or amqp.urls in the config file")
	}
	return config, err
}

// loadWithAnyBroker is for commands that do less without a broker.
func (o *options) loadWithAnyBroker() (backend.Config, error) {
	config, err := o.load()
	if err != nil || len(config.Consumer.AMQP.URLs) == 0 {
		return config, err
	}
	return config, config.Consumer.AMQP.Validate()
}

func logger(command *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))
}

// explain puts a failure to connect in plain words.
func explain(err error) string {
	if _, dialling := errors.AsType[*link.DialError](err); dialling {
		problem := link.Explain(err)
		return problem.Text + ". " + problem.NextStep
	}
	return err.Error()
}

// timeFlag is a time as people write it. It is 0 until it is set.
type timeFlag struct{ *message.Time }

func (timeFlag) Type() string { return "time" }

func (t timeFlag) String() string {
	if *t.Time == 0 {
		return ""
	}
	return t.Time.String()
}

func (t timeFlag) Set(text string) (err error) {
	*t.Time, err = archive.ParseTime(text)
	return err
}

// parseDevice reads DEVICE or SITE/GATEWAY/DEVICE, where * stands for any and is returned as "".
func parseDevice(text string) (gateway message.Gateway, device string, err error) {
	levels := strings.SplitN(strings.TrimPrefix(text, "/"), "/", 3)
	for i, level := range levels {
		if level == "*" {
			levels[i] = ""
		}
	}
	switch len(levels) {
	case 1:
		return gateway, levels[0], nil
	case 3:
		return message.Gateway{Site: levels[0], Name: levels[1]}, levels[2], nil
	default:
		return gateway, "", fmt.Errorf("%q is neither DEVICE nor SITE/GATEWAY/DEVICE; write * for any", text)
	}
}
