package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/commission"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
)

func newCheckCommand() *cobra.Command {
	var options commission.Options
	var asJSON bool
	command := &cobra.Command{
		Use:   "check",
		Short: "Find mistakes in the config, and try its connections",
		Long: `Find mistakes in the config, and estimate how long an outage the buffer holds
and how much the uplink carries in a month.

--connect also tries the data folder, the addresses to listen on, each scale, and the
brokers: name lookup, TLS, login, exchanges and rights. It sends no message, and does not
disturb a running agent. Run by root, it checks as the user who owns the data folder.

It exits with 1 if anything failed.`,
		Example: `  sudo weighbridge check --connect
  weighbridge check --config weighbridge.yaml --devices 200 --channels 4
  sudo weighbridge check --json | jq .outage.keptseconds`,
		Args: cobra.NoArgs,
	}
	path, flags := configFlag(command), command.Flags()
	flags.BoolVar(&options.Connect, "connect", false, "also try the brokers, the scales, the addresses and the data folder")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	flags.IntVar(&options.Load.Devices, "devices", 20, "the `number` of MQTT devices to assume")
	flags.IntVar(&options.Load.Channels, "channels", 1, "the `number` of values in each of their samples")
	flags.Float64Var(&options.Load.EventsPerMinute, "events", 6, "the `number` of weighings and other events a minute, for each device")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if load := options.Load; load.Devices < 0 || load.Devices > 1e6 || load.Channels < 1 || load.Channels > 4096 ||
			!(load.EventsPerMinute >= 0 && load.EventsPerMinute <= 1e6) {
			return errors.New("--devices and --events must be from 0 to 1000000, and --channels from 1 to 4096")
		}
		report := checkConfig(command.Context(), *path, options)
		if err := command.Context().Err(); err != nil {
			return errors.New("interrupted")
		}
		var err error
		if asJSON {
			err = writeJSONLine(command.OutOrStdout(), report)
		} else {
			err = printFindingsAndOutage(command.OutOrStdout(), report)
		}
		if err == nil && !report.OK {
			return errors.New("the check failed")
		}
		return err
	}
	return command
}

func checkConfig(ctx context.Context, path string, options commission.Options) commission.Report {
	cfg, err := loadConfig(path)
	if err != nil {
		return commission.Refused(err)
	}
	owner, err := control.BecomeOwner(string(cfg.DataDir))
	if err != nil {
		return commission.Refused(err)
	}
	if owner != "" {
		dataDir := cfg.DataDir
		// The owner may also be able to read less of the data folder, and so of the stored push.
		cfg, err = config.Load(path)
		if err != nil {
			report := commission.Refused(err)
			report.Findings[len(report.Findings)-1].NextStep = fmt.Sprintf(
				"The agent runs as %s, who owns %s. Give the file that user's group, and mode 640.", owner, dataDir)
			return report
		}
	}
	return commission.Check(ctx, path, cfg, options)
}

func printFindingsAndOutage(out io.Writer, report commission.Report) error {
	table := printable.NewTable(out)
	for _, finding := range report.Findings {
		table.Row(finding.Result, finding.Subject, finding.Text)
		if finding.NextStep != "" {
			table.Row("", "", "-> "+finding.NextStep)
		}
	}
	if outage := report.Outage; outage != nil && outage.BytesPerDay > 0 {
		table.Row()
		table.Row(fmt.Sprintf("In an outage the buffer holds everything for about %s, and events and aggregates for about %s.",
			roughly(outage.WholeSeconds), roughly(outage.KeptSeconds)))
		table.Row(fmt.Sprintf("That is %s a day into %s, assuming the config's own devices, %s with %s,",
			settings.Size(outage.BytesPerDay), settings.Size(outage.RoomBytes),
			english.Plural(outage.Devices, "MQTT device", ""), english.Plural(outage.Channels, "channel", "")))
		table.Row(fmt.Sprintf("and %g events a minute from each (--devices, --channels, --events). Forwarded messages and curves come on top.", outage.EventsPerMinute))
		table.Row()
		table.Row(fmt.Sprintf("The uplink then carries about %s a month, or %s if nothing changes; TCP and TLS add to that.",
			humanize.Bytes(uint64(report.Uplink.BusyBytesPerMonth)), humanize.Bytes(uint64(report.Uplink.IdleBytesPerMonth))))
		table.Row("For a metered link, see reduce.live_heartbeat and reduce.live_interval.")
	}
	return table.Flush()
}

// roughly rounds down, to the largest unit of which there are at least two.
func roughly(seconds int64) string {
	for _, unit := range []struct {
		name    string
		seconds int64
	}{{"years", 365 * 86400}, {"days", 86400}, {"hours", 3600}, {"minutes", 60}} {
		if seconds >= 2*unit.seconds {
			return fmt.Sprintf("%d %s", seconds/unit.seconds, unit.name)
		}
	}
	return english.Plural(int(seconds), "second", "")
}
