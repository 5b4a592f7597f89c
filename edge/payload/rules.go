package payload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
)

// role is what a field is to its sample.
type role uint8

const (
	roleTime role = iota
	roleSeq
	roleUnit
	roleStable
	roleQuality
	// The roles above describe a sample, and those below are or are not its content.
	roleData
	roleIgnored
)

var (
	// timeKeys is in order of precedence.
	timeKeys     = []string{"ts", "timestamp", "time"}
	reservedKeys = map[string]role{"seq": roleSeq, "unit": roleUnit, "stable": roleStable}
	// knownChannels are recognised in any letter case.
	knownChannels  = []string{message.ChannelWeight, message.ChannelValue, message.ChannelGross, message.ChannelTare}
	weightChannels = append([]string{"net"}, knownChannels...)
)

func reservedRole(name string) role {
	name = strings.ToLower(name)
	if slices.Contains(timeKeys, name) {
		return roleTime
	}
	if known, ok := reservedKeys[name]; ok {
		return known
	}
	return roleData
}

func canonicalName(name string) string {
	if lower := strings.ToLower(name); slices.Contains(knownChannels, lower) {
		return lower
	}
	return name
}

// pick is one entry of a route's fields.
type pick struct {
	Field
	name    string
	role    role
	missing sentinels
}

// rules holds what a route makes of each field.
type rules struct {
	config *Route
	// grouped is set for payloads that name their readings. Of the reserved names, only stable applies to those.
	grouped bool
	// valuePath is the path of a bare value.
	valuePath []byte
	// picks is keyed by path. expected has the picks of bits by the path of their parent, which a
	// device sends without the data when the sensor is unplugged.
	picks, expected map[string][]*pick
	missing, good   sentinels
	// picksOnly leaves out the fields that are neither picked nor listed as labels.
	picksOnly bool
	// paths has every path that the route names.
	paths []string
	known map[string]*rule
	slots map[string]*slot
	// previous is the rule that was last looked up.
	previous *rule
}

// rule is what a route makes of the field at one path.
type rule struct {
	path string
	role role
	// rank is higher for the time key that takes precedence.
	rank int
	// own is the field under its own name, or nil if it is not kept so.
	own     *slot
	isLabel bool
	isValue bool
	// isWeight is set for a field that is, or is picked as, one of weightChannels.
	isWeight bool
	// cutsBits makes an array one value, of bytes.
	cutsBits bool
	outputs  []output
	expected []output
	// next is the rule that came after this one last time, which saves a look-up.
	next *rule
}

type output struct {
	*pick
	slot *slot
}

// slot is one name in a sample, and where the sample being built has it.
type slot struct {
	name           string
	channel, label position
	// mustBeNumber is for weight and value.
	mustBeNumber bool
}

// position is an index that holds for the sample with that serial number.
type position struct {
	serial uint64
	index  int
}

func newRules(config *Route, grouped bool) *rules {
	r := &rules{
		config: config, grouped: grouped, valuePath: []byte(cmp.Or(config.Value, message.ChannelValue)),
		picks: map[string][]*pick{}, expected: map[string][]*pick{},
		missing: newSentinels(config.Missing), good: newSentinels(config.Good),
	}
	for _, name := range slices.Sorted(maps.Keys(config.Fields)) {
		field := config.Fields[name]
		picked := &pick{field, canonicalName(name), reservedRole(name), newSentinels(slices.Concat(field.Missing, config.Missing))}
		path := canonicalName(cmp.Or(field.From, name))
		r.picks[path] = append(r.picks[path], picked)
		r.picksOnly = r.picksOnly || (picked.role == roleData && !config.KeepOthers)
		if dot := strings.LastIndexByte(path, '.'); dot > 0 && field.Bits.width > 0 && picked.role == roleData && !field.Label {
			r.expected[path[:dot]] = append(r.expected[path[:dot]], picked)
		}
	}
	r.paths = slices.Concat(slices.Collect(maps.Keys(r.picks)), config.Labels, []string{config.Time, config.Quality})
	r.forget()
	return r
}

// forget empties the caches. It must not be called in the middle of a message.
func (r *rules) forget() {
	r.known, r.slots = map[string]*rule{}, map[string]*slot{}
	r.previous = &rule{}
}

func (r *rules) lookUp(path []byte) (*rule, error) {
	found := r.previous.next
	if found == nil || found.path != string(path) {
		if len(r.known) > format.MaxNames+format.CachedNames {
			return nil, fmt.Errorf("%w: list what is not needed in `ignore:`", format.ErrTooManyNames)
		}
		found = r.known[string(path)]
		if found == nil {
			found = r.newRule(string(path))
			r.known[found.path] = found
		}
		r.previous.next = found
	}
	r.previous = found
	return found, nil
}

func (r *rules) newRule(path string) *rule {
	config, name := r.config, canonicalName(path)
	isPath := func(listed string) bool { return canonicalName(listed) == name }
	made := &rule{
		path: path, role: reservedRole(path),
		isLabel:  slices.ContainsFunc(config.Labels, isPath),
		isValue:  isPath(string(r.valuePath)),
		outputs:  r.outputs(r.picks[name]),
		expected: r.outputs(r.expected[path]),
	}
	made.isWeight = isAnyOf([]byte(name), weightChannels...) ||
		slices.ContainsFunc(made.outputs, func(out output) bool { return out.name == message.ChannelWeight })
	made.cutsBits = slices.ContainsFunc(made.outputs, func(out output) bool { return out.Bits.width > 0 })
	if r.grouped && made.role != roleStable {
		made.role = roleData
	}
	switch {
	case slices.ContainsFunc(config.Ignore, isPath), made.role == roleTime && config.Time == noTime && !made.isLabel:
		made.role = roleIgnored
	case path == config.Time && config.Time != noTime && !r.grouped:
		made.role = roleTime
	case path == config.Quality:
		made.role = roleQuality
	case made.isLabel, made.isValue, made.role == roleTime && config.Time != "", r.replaces(made.role), len(made.outputs) > 0:
		made.role = roleData
	case made.role == roleTime:
		made.rank = len(timeKeys) - slices.Index(timeKeys, strings.ToLower(path))
	}
	if made.role == roleData && (made.isLabel || (len(made.outputs) == 0 && !r.picksOnly)) {
		made.own = r.slotFor(name)
	}
	return made
}

// replaces reports whether a picked field has this reserved role.
func (r *rules) replaces(reserved role) bool {
	for name := range r.config.Fields {
		if reserved != roleData && reservedRole(name) == reserved {
			return true
		}
	}
	return false
}

func (r *rules) outputs(picks []*pick) []output {
	var outputs []output
	for _, picked := range picks {
		outputs = append(outputs, output{picked, r.slotFor(picked.name)})
	}
	return outputs
}

func (r *rules) slotFor(name string) *slot {
	if r.slots[name] == nil {
		isReading := name == message.ChannelWeight || name == message.ChannelValue
		r.slots[name] = &slot{name: name, mustBeNumber: isReading && !r.grouped}
	}
	return r.slots[name]
}
