package scales

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/scales/port"
)

// lineName is the same for two spellings of one port.
func (c *Config) lineName() string {
	if address, isTCP := port.TCPAddress(c.Port); isTCP {
		return strings.Replace(strings.ToLower(address), "localhost:", "127.0.0.1:", 1)
	}
	if target, err := filepath.EvalSymlinks(c.Port); err == nil {
		return target
	}
	return filepath.Clean(c.Port)
}

// byLine groups the scales that share a port, by their places in configs.
func byLine(configs []Config) [][]int {
	var groups [][]int
	places := map[string]int{}
	for i := range configs {
		name := configs[i].lineName()
		if _, seen := places[name]; !seen {
			places[name] = len(groups)
			groups = append(groups, nil)
		}
		groups[places[name]] = append(groups[places[name]], i)
	}
	return groups
}

// CheckAll checks valid configs against each other. Each error starts with a path like "scales[1].port:".
// Those with a Device must come last, and their paths are like "modbus[0].port:".
func CheckAll(configs []Config) error {
	var problems []error
	ids := map[string]bool{}
	for i, config := range configs {
		if ids[config.ID] {
			problems = append(problems, fmt.Errorf("%s.id: %q is used twice", pathOf(configs, i), config.ID))
		}
		ids[config.ID] = true
	}
	for _, group := range byLine(configs) {
		problems = append(problems, checkSharing(configs, group), checkLoad(configs, group))
	}
	return errors.Join(problems...)
}

func pathOf(configs []Config, i int) string {
	if configs[i].Device == nil {
		return fmt.Sprintf("scales[%d]", i)
	}
	return fmt.Sprintf("modbus[%d]", i-slices.IndexFunc(configs, func(c Config) bool { return c.Device != nil }))
}

// checkSharing lets a Device have another's unit id: one PLC may hold many devices, or a scale and more.
func checkSharing(configs []Config, group []int) error {
	for place, i := range group {
		for _, earlier := range group[:place] {
			one, other := &configs[i], &configs[earlier]
			switch {
			case one.Modbus == nil || other.Modbus == nil:
				return fmt.Errorf("%s.port: %s is also the port of %q; only Modbus units can share one", pathOf(configs, i), one.Port, other.ID)
			case one.Device == nil && one.Modbus.Unit.ID() == other.Modbus.Unit.ID():
				return fmt.Errorf("%s.modbus.unit_id: %q has unit %d on the same port", pathOf(configs, i), other.ID, one.Modbus.Unit.ID())
			case one.Modbus.Unit.TCP(one.isTCP()) != other.Modbus.Unit.TCP(other.isTCP()):
				return fmt.Errorf("%s.port: is shared with %q, so the framing must be the same", pathOf(configs, i), other.ID)
			case one.settings() != other.settings():
				return fmt.Errorf("%s.port: is shared with %q, so the serial settings must be the same: %s", pathOf(configs, i), other.ID, other.settings())
			}
		}
	}
	return nil
}

// checkLoad refuses only intervals that the user set: the default one stretches to fit the line.
func checkLoad(configs []Config, group []int) error {
	var load float64
	var round time.Duration
	for _, i := range group {
		config := &configs[i]
		if config.PollInterval == 0 {
			continue
		}
		round += config.exchangeTime()
		load += float64(config.exchangeTime()) / float64(config.PollInterval)
		if load > 1 {
			return fmt.Errorf("%s.poll_interval: %s cannot carry it: one round of polls takes at least %s; poll less often, or raise baud",
				pathOf(configs, i), config.settings(), round.Round(time.Millisecond))
		}
	}
	return nil
}
