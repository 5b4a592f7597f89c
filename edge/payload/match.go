package payload

import (
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
)

// match is a route with one topic's levels filled into its templates.
type match struct {
	*route
	parser format.Parser
	// keeper is the parser, if that is one.
	keeper                          format.Keeper
	device, channel, eventType, key template
	// fixedDevice is the device if the topic settles it, and deviceErr says why that name will not do.
	fixedDevice string
	deviceErr   error
	// fixedKey is the routing key if the topic settles it.
	fixedKey string
	// commandLevels is the same for two topics that give a device the same commands.
	commandLevels string
	// otherwise is the match for the payloads that an OnlyBare route leaves.
	otherwise *match
}

func (d *Decoder) match(topic string) *match {
	if known, ok := d.topics[topic]; ok {
		return known
	}
	levels := strings.Split(topic, "/")
	m := d.bind(d.routeFor(topic, levels, true), levels)
	if m.OnlyBare {
		m.otherwise = d.bind(d.routeFor(topic, levels, false), levels)
	}
	if len(topic) <= maxCachedTopicBytes {
		if len(d.topics) >= maxCachedTopics {
			clear(d.topics)
		}
		d.topics[topic] = m
	}
	return m
}

func (d *Decoder) bind(r *route, levels []string) *match {
	m := &match{
		route:     r,
		parser:    d.memory.parsers[r.format],
		device:    r.device.bind(levels, verbatim, "/"),
		channel:   r.channel.bind(levels, verbatim, "."),
		eventType: r.eventType.bind(levels, verbatim, "/"),
	}
	m.keeper, _ = m.parser.(format.Keeper)
	if r.Commands != nil {
		m.commandLevels = r.levelsInCommands(levels)
	}
	if r.Forward != nil {
		d.bindKey(m, levels)
	}
	if m.device != nil && !m.device.readsPayload() {
		m.deviceErr = input.CheckDevice(m.device[0].text)
		if m.deviceErr == nil {
			m.fixedDevice = strings.Clone(m.device[0].text)
		}
	}
	return m
}

func (d *Decoder) routeFor(topic string, levels []string, bare bool) *route {
	usual := usualMeaning(levels)
	for _, r := range d.routes {
		passesOver := (usual != "" && r.filter.startsWild()) || (r.OnlyBare && !bare)
		if !passesOver && mqtt.Match(r.filter.plain, topic) {
			return r
		}
	}
	switch {
	case usual != "":
		return d.usual[usual]
	case strings.HasPrefix(topic, mqtt.LiveTopicPrefix):
		return d.local
	}
	return d.other
}
