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

// pick gives the configs of one group.
func pick(configs []Config, group []int) (picked []Config) {
	for _, i := range group {
		picked = append(picked, configs[i])
	}
	return picked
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
	first := &configs[group[0]]
	for place, i := range group[1:] {
		config := &configs[i]
		switch {
		case config.Modbus == nil || first.Modbus == nil:
			return fmt.Errorf("%s.port: %s is also the port of %q; only Modbus units can share one", pathOf(configs, i), config.Port, first.ID)
		case config.Modbus.Unit.TCP(config.isTCP()) != first.Modbus.Unit.TCP(first.isTCP()):
			return fmt.Errorf("%s.port: is shared with %q, so the framing must be the same", pathOf(configs, i), first.ID)
		case config.settings() != first.settings():
			return fmt.Errorf("%s.port: is shared with %q, so the serial settings must be the same: %s", pathOf(configs, i), first.ID, first.settings())
		case config.Device != nil:
			continue
		}
		for _, earlier := range group[:place+1] {
			if other := &configs[earlier]; other.Modbus.Unit.ID() == config.Modbus.Unit.ID() {
				return fmt.Errorf("%s.modbus.unit_id: %q has unit %d on the same port", pathOf(configs, i), other.ID, config.Modbus.Unit.ID())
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
