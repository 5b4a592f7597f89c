package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/edge/opcua"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/probe"
)

func newProbeCommand() *cobra.Command {
	var options probe.Options
	var bus modbusProbe
	var server opcuaProbe
	command := &cobra.Command{
		Use:   "probe PORT",
		Short: "Find a scale's settings, or look into a Modbus or OPC UA device",
		Long: "Find a scale's baud rate, parity and protocol, show its weight, and print its config.\n" +
			"It listens first, and then sends only requests for a weight. Stop the agent if it uses the port.\n" +
			"On a Modbus line, it can list the units that answer, and show a range of registers in every reading.\n" +
			"Of an OPC UA server, it lists the variables as a config.",
		Example: "  weighbridge probe /dev/ttyUSB0\n  weighbridge probe tcp://192.0.2.10:4001\n" +
			"  weighbridge probe /dev/ttyUSB0 --listen-only --listen 20s   # and press the print key\n" +
			"  weighbridge probe /dev/ttyUSB0 --unit-id 1-247 --baud 19200 --parity even\n" +
			"  weighbridge probe /dev/ttyUSB0 --unit-id 7 --registers 30001-30020\n" +
			"  weighbridge probe opc.tcp://192.0.2.10:4840",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if opcua.IsEndpoint(args[0]) {
				return server.run(cmd, args[0])
			}
			err := runProbe(cmd, args[0], options, bus)
			if errors.Is(err, fs.ErrPermission) {
				return fmt.Errorf("%w; join the port's group, usually dialout", err)
			}
			return err
		},
	}
	command.Flags().IntVar(&options.Baud, "baud", 0, "try only this baud rate")
	command.Flags().BoolVar(&options.ListenOnly, "listen-only", false, "send nothing")
	command.Flags().DurationVar(&options.Listen, "listen", 0, "how long to listen at each baud rate (default 2s)")
	bus.addFlags(command)
	server.addFlags(command)
	return command
}

func runProbe(cmd *cobra.Command, name string, options probe.Options, bus modbusProbe) error {
	if options.Baud < 0 {
		return errors.New("--baud: must be a rate such as 9600")
	}
	if bus.registers != "" || bus.units.isRange {
		return bus.run(cmd, name, options.Baud)
	}
	if cmd.Flags().Changed("unit-id") {
		options.UnitID = &bus.units.first
	}
	options.Progress = func(step string) { fmt.Fprintln(cmd.ErrOrStderr(), step+"...") }
	found, err := probe.Port(cmd.Context(), name, options)
	if err == nil {
		printFindings(cmd.OutOrStdout(), name, found)
	}
	return err
}

// printFindings writes YAML, so that all of it can be pasted.
func printFindings(out io.Writer, name string, found []probe.Finding) {
	for i, finding := range found {
		kind := strings.TrimSpace(finding.Config.Protocol + " " + finding.Config.Variant)
		if finding.Config.Modbus != nil {
			kind += " " + finding.Config.Modbus.Preset
		}
		if i == 0 {
			fmt.Fprintf(out, "# Found %s, showing %s. Compare that with the display.\n", kind, finding.Frame)
		} else {
			fmt.Fprintf(out, "# It can also be read as %s, showing %s.\n", kind, finding.Frame)
		}
	}
	if found[0].Unsure {
		fmt.Fprintln(out, "# That is a guess: other makes send such lines too. Check the manual, or use protocol: custom.")
	}
	if found[0].Config.Custom != nil {
		fmt.Fprintln(out, "# These are plain weight lines, which many makes send. They tell neither motion nor commands.")
	}
	config, settings := found[0].Config, found[0].Settings
	_, isTCP := port.TCPAddress(name)
	if !isTCP {
		name = lastingName(name)
	}
	fmt.Fprintf(out, "scales:\n  - id: scale1\n    port: %s\n    protocol: %s\n", name, config.Protocol)
	switch {
	case config.Protocol == "xk3190" && len(found) > 1:
		fmt.Fprintln(out, "    variant: CHOOSE   # reversed or forward, whichever matches the display")
	case config.Variant != "":
		fmt.Fprintf(out, "    variant: %s\n", config.Variant)
	}
	if !isTCP {
		fmt.Fprintf(out, "    baud: %d\n    data_bits: %d\n    parity: %s\n", settings.Baud, settings.DataBits, settings.Parity)
	}
	if config.Custom != nil {
		fmt.Fprintf(out, "    custom:\n      pattern: '%s'\n", config.Custom.Pattern)
	}
	if config.Commands.Read != "" {
		fmt.Fprintf(out, "    commands:\n      read: %q\n", config.Commands.Read)
	}
	if config.Modbus != nil {
		fmt.Fprintf(out, "    modbus:\n      preset: %s\n      framing: %s\n", config.Modbus.Preset, config.Modbus.Unit.Framing)
		fmt.Fprintf(out, "      unit_id: %d\n", config.Modbus.Unit.ID())
		if config.Modbus.Decimals != nil {
			fmt.Fprintln(out, "      decimals: CHOOSE   # the places on the display")
		}
	}
}

// lastingName prefers the name that a USB adapter keeps when it is plugged in again.
func lastingName(path string) string {
	target, _ := filepath.EvalSymlinks(path)
	links, _ := filepath.Glob("/dev/serial/by-id/*")
	for _, link := range links {
		if other, err := filepath.EvalSymlinks(link); err == nil && other == target && filepath.Dir(path) == "/dev" {
			return link
		}
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}
