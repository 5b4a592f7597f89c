// Package backend holds the config file of weighbridge-backend. Its subpackages are that
// program's tools, one each.
package backend

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/backend/setup"
	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/bridge/util/website"
)

// Config is the file. A topology file is one, too.
type Config struct {
	Consumer   consumer.Config  `yaml:",inline"`
	Management setup.Management `yaml:"management"`
	History    History          `yaml:"history"`
	HTTP       HTTP             `yaml:"http"`
	Serve      Serve            `yaml:"serve"`
}

// Serve says where the fleet's page is served, and to whom. Only that command reads its files.
type Serve struct {
	Listen string         `yaml:"listen"`
	Site   website.Config `yaml:",inline"`
}

// History says where the history is stored, and for how long.
type History struct {
	Location history.Location `yaml:",inline"`
	Keep     history.Keep     `yaml:"keep"`
}

// HTTP says where metrics are served. They are off without an address.
type HTTP struct {
	Listen string `yaml:"listen"`
}

// Validate checks the address.
func (h HTTP) Validate() error {
	if _, err := settings.CheckListen(h.Listen); err != nil && h.Listen != "" {
		return fmt.Errorf("listen: %w", err)
	}
	return nil
}

// WithHistory adds the history's channel and group where the file has none, and returns the group
// for further changes.
func (c Config) WithHistory() (consumer.Config, *topology.Group) {
	config := c.Consumer
	config.Channels = map[string]consumer.Channel{history.Channel: {Group: history.Channel}}
	maps.Copy(config.Channels, c.Consumer.Channels)
	channel := config.Channels[history.Channel]
	channel.Batch = cmp.Or(channel.Batch, history.Batch)
	config.Channels[history.Channel] = channel
	name, groups := config.Channels[history.Channel].Group, slices.Clone(config.Topology.Groups)
	at := slices.IndexFunc(groups, func(group topology.Group) bool { return group.Name == name })
	if at < 0 {
		at, groups = len(groups), append(groups, topology.Group{Name: name})
	}
	config.Topology.Groups = groups
	return config, &groups[at]
}
