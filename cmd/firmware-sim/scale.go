package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
)

type serialPlay struct {
	config                    serialsim.Config
	faults                    serialsim.Faults
	kind                      string
	seed                      uint64
	units                     uint8
	duration, outage          time.Duration
	silenceEvery, unplugEvery time.Duration
}

func newScaleCommand() *cobra.Command {
	var play serialPlay
	command := &cobra.Command{
		Use:   "scale PORT",
		Short: "Play a serial scale on a pseudo-terminal or a TCP port",
		Long: "Play a serial scale that obeys commands. PORT is tcp://HOST:PORT, or a path at which to link a new\n" +
			"pseudo-terminal. As protocol/variant, it can play:\n\n  " + strings.Join(serialsim.Dialects(), "\n  "),
		Example: "  firmware-sim scale /tmp/floor1 --protocol mt-sics\n" +
			"  firmware-sim scale tcp://127.0.0.1:4001 --protocol st-gs --variant dini --noise 0.05 --unplug-every 1m",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return play.run(cmd.Context(), args[0], cmd.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.StringVar(&play.config.Protocol, "protocol", "mt-sics", "the protocol")
	flags.StringVar(&play.config.Variant, "variant", "", "its variant")
	flags.Float64Var(&play.config.Rate, "rate", 20, "frames a second while streaming")
	flags.StringVar(&play.config.Serial, "serial", "", "the serial number")
	flags.StringVar(&play.kind, "kind", "platform", "what is weighed: "+strings.Join(slices.Sorted(maps.Keys(physics.Kinds)), ", "))
	flags.Uint64Var(&play.seed, "seed", 1, "picks the loads")
	flags.Uint8Var(&play.units, "units", 1, "how many Modbus units share the line")
	flags.DurationVar(&play.duration, "duration", 0, "stop after this long")
	flags.Float64Var(&play.faults.Noise, "noise", 0, "the chance of stray bytes before a frame")
	flags.Float64Var(&play.faults.Cut, "cut", 0, "the chance of a cut frame before a whole one")
	flags.BoolVar(&play.faults.Split, "split", false, "send each byte by itself")
	flags.BoolVar(&play.faults.Echo, "echo", false, "return what is received, like a two-wire RS-485 adapter")
	flags.BoolVar(&play.faults.Parity, "parity-in-data", false, "send even parity as the eighth bit")
	flags.DurationVar(&play.silenceEvery, "silence-every", 0, "fall silent this often")
	flags.DurationVar(&play.unplugEvery, "unplug-every", 0, "take the port away this often")
	flags.DurationVar(&play.outage, "outage", 8*time.Second, "how long a silence or an unplugging lasts")
	return command
}

func (p *serialPlay) makeScales() ([]*serialsim.Scale, error) {
	model, known := physics.Kinds[p.kind]
	switch {
	case !known:
		return nil, fmt.Errorf("--kind: there is no %q; see --help", p.kind)
	case p.units != 1 && p.config.Protocol != "modbus":
		return nil, errors.New("--units: only Modbus units can share a line")
	}
	var scales []*serialsim.Scale
	for unit := range p.units {
		config := p.config
		// Nobody is there to scan, so a reader repeats its code at the rate.
		config.Streaming = config.Protocol == "reader"
		config.UnitID, config.Physics = unit+1, new(model(p.seed+uint64(unit)))
		scale, err := serialsim.New(config)
		if err != nil {
			return nil, err
		}
		scales = append(scales, scale)
	}
	return scales, nil
}

func (p *serialPlay) run(ctx context.Context, port string, out io.Writer) error {
	scales, err := p.makeScales()
	if err != nil {
		return err
	}
	line, err := serialsim.Open(port, scales...)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "playing %s on %s\n", p.config.Protocol, line.Port())
	if p.duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.duration)
		defer cancel()
	}
	err = errors.Join(p.misbehave(ctx, line, out), line.Unplug())
	for unit, scale := range scales {
		fmt.Fprintf(out, "scale %d executed:", unit+1)
		for _, command := range []message.Type{
			message.CommandTare, message.CommandPresetTare, message.CommandClearTare, message.CommandZero, message.CommandReset,
		} {
			fmt.Fprintf(out, " %s=%d", command, scale.Executed(command))
		}
		fmt.Fprintln(out)
	}
	return err
}

func (p *serialPlay) misbehave(ctx context.Context, line *serialsim.Line, out io.Writer) error {
	silences, unpluggings := time.Tick(p.silenceEvery), time.Tick(p.unplugEvery)
	line.SetFaults(p.faults)
	for recovery := (<-chan time.Time)(nil); ; {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case <-silences:
			fmt.Fprintln(out, "silent")
			line.SetFaults(serialsim.Faults{Silent: true})
			recovery = time.After(p.outage)
		case <-unpluggings:
			fmt.Fprintln(out, "unplugged")
			err, recovery = line.Unplug(), time.After(p.outage)
		case <-recovery:
			fmt.Fprintln(out, "back")
			line.SetFaults(p.faults)
			err = line.Plug()
		}
		if err != nil {
			return err
		}
	}
}
