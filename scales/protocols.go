package scales

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/and"
	"github.com/weighbridge-io/weighbridge/scales/custom"
	"github.com/weighbridge-io/weighbridge/scales/kcp"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
	"github.com/weighbridge-io/weighbridge/scales/mtsics"
	"github.com/weighbridge-io/weighbridge/scales/nci"
	"github.com/weighbridge-io/weighbridge/scales/ohaus"
	"github.com/weighbridge-io/weighbridge/scales/radwag"
	"github.com/weighbridge-io/weighbridge/scales/reader"
	"github.com/weighbridge-io/weighbridge/scales/ricelake"
	"github.com/weighbridge-io/weighbridge/scales/sbi"
	"github.com/weighbridge-io/weighbridge/scales/sma"
	"github.com/weighbridge-io/weighbridge/scales/stgs"
	"github.com/weighbridge-io/weighbridge/scales/toledo"
	"github.com/weighbridge-io/weighbridge/scales/toledo8217"
	"github.com/weighbridge-io/weighbridge/scales/wire"
	"github.com/weighbridge-io/weighbridge/scales/xk3190"
)

// Protocols is in the order in which an unknown scale is probed. The most widely understood requests
// come first, so that a scale hears few that are not its own.
var Protocols = []*wire.Protocol{
	&mtsics.Protocol,
	&toledo.Protocol,
	&and.Protocol,
	&ricelake.Protocol,
	&toledo8217.Protocol,
	&nci.Protocol,
	&sma.Protocol,
	&ohaus.Protocol,
	&sbi.Protocol,
	&kcp.Protocol,
	&radwag.Protocol,
	&stgs.Protocol,
	&xk3190.Protocol,
	&modbus.Protocol,
	&custom.Protocol,
	&reader.Protocol,
}

// selfEvident names the quirks that need no setting. They are allowed as variants, and change nothing.
var selfEvident = []string{"parity-in-bit7", "leading-noise", "lb-oz", "no-s-prefix", "echo", "print"}

// ProtocolNames lists the protocols for people.
func ProtocolNames() string {
	var names []string
	for _, each := range Protocols {
		names = append(names, each.Name)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

func (c *Config) described() (*wire.Protocol, error) {
	for _, each := range Protocols {
		if strings.EqualFold(each.Name, c.Protocol) {
			return each, nil
		}
	}
	return &custom.Protocol, fmt.Errorf("protocol: %q is not one of %s; 'weighbridge probe PORT' finds it", c.Protocol, ProtocolNames())
}

// NewProtocol builds the scale's protocol for one connection or capture. It ignores the port.
func (c *Config) NewProtocol() (*wire.Protocol, error) {
	d, err := c.described()
	if err != nil {
		return nil, err
	}
	options, err := c.options(d)
	if err != nil {
		return nil, err
	}
	protocol := d.For(options)
	switch {
	case d == &modbus.Protocol:
		return nil, errors.New("protocol: modbus replies mean nothing without their requests and a register map")
	case d == &custom.Protocol && c.Custom == nil:
		return nil, errors.New("protocol: custom needs the setting custom.pattern")
	case d == &custom.Protocol:
		if err := c.Custom.Apply(protocol); err != nil {
			return nil, fmt.Errorf("custom.%w", err)
		}
	case d == &reader.Protocol:
		if err := c.Reader.Apply(protocol); err != nil {
			return nil, fmt.Errorf("reader.%w", err)
		}
	}
	protocol.Gap = max(protocol.Gap, c.WriteGap)
	c.addCommands(protocol)
	return protocol, nil
}

func (c *Config) options(d *wire.Protocol) (wire.Options, error) {
	options := wire.Options{
		Variant: strings.ToLower(c.Variant), Address: strings.ToUpper(c.Address), FixedZeros: strings.ToLower(c.FixedZeros),
	}
	if slices.Contains(selfEvident, options.Variant) {
		options.Variant = ""
	}
	if len(options.Address) == 1 && wire.Digits([]byte(options.Address)) {
		options.Address = "0" + options.Address
	}
	switch {
	case options.Variant != "" && !slices.Contains(d.Variants, options.Variant):
		return options, fmt.Errorf("variant: %s has no %q; it has %s", d.Name, c.Variant, cmp.Or(strings.Join(d.Variants, ", "), "no variants"))
	case options.Address != "" && d.Address == "":
		return options, fmt.Errorf("address: %s has none; Modbus has modbus.unit_id", d.Name)
	case options.Address != "" && !regexp.MustCompile("^"+d.Address+"$").MatchString(options.Address):
		return options, fmt.Errorf("address: for %s, it must be like %s", d.Name, d.Address)
	case !slices.Contains([]string{"", wire.ZerosIncluded, wire.ZerosAppended}, options.FixedZeros):
		return options, fmt.Errorf("fixed_zeros: must be %s or %s", wire.ZerosIncluded, wire.ZerosAppended)
	}
	return options, nil
}

// addCommands lays the user's own command strings over the protocol's.
func (c *Config) addCommands(protocol *wire.Protocol) {
	proof := wire.ByWeight
	if c.Custom != nil && c.Custom.Done != "" {
		proof = wire.ByReply
	}
	for kind, text := range map[message.Type]wire.Escaped{
		message.CommandTare: c.Commands.Tare, message.CommandZero: c.Commands.Zero,
		message.CommandClearTare: c.Commands.ClearTare, message.CommandReset: c.Commands.Reset,
	} {
		if text != "" {
			protocol.Commands[kind] = wire.Action{Send: string(text), Proof: proof}
		}
	}
	if text := string(c.Commands.PresetTare); text != "" {
		protocol.Preset = wire.Template(wire.Action{Send: text, Proof: proof})
		protocol.PresetInAnyUnit = strings.Contains(text, "{unit}")
	}
	if c.Commands.Read != "" {
		protocol.Polls, protocol.Stream = []string{string(c.Commands.Read)}, ""
	}
}
