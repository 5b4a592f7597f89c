package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/commission"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
)

func newStatusCommand() *cobra.Command {
	const alarmsShown, devicesShown, eventsShown, allEvents = 10, 20, 5, 50
	command := &cobra.Command{
		Use:   "status [TEXT]",
		Short: "Show what the running agent is doing, and what is wrong",
		Long: "Show problems with their next step, the path from devices to RabbitMQ, the devices and recent events.\n" +
			"Devices in trouble come first. With TEXT, only devices whose id holds it are listed.",
		Example: `  weighbridge status
  weighbridge status floor
  weighbridge status --json | jq .problems`,
		Args: cobra.MaximumNArgs(1),
	}
	path := configFlag(command)
	all := command.Flags().BoolP("all", "a", false, "list every alarm and device, and all recent events")
	asJSON := command.Flags().Bool("json", false, "print everything as one JSON object")
	command.RunE = func(command *cobra.Command, args []string) error {
		query := status.Query{Find: strings.Join(args, ""), Devices: devicesShown, Events: eventsShown}
		if *all || *asJSON {
			query.Devices, query.Events = math.MaxInt32, allEvents
		}
		agent, err := agentOf(*path)
		if err != nil {
			return err
		}
		if *asJSON {
			return passJSON(command, agent, query)
		}
		report, err := control.Report[status.Report](command.Context(), agent, query)
		if err != nil {
			return err
		}
		if !*all {
			report.Standing = report.Standing[:min(len(report.Standing), alarmsShown)]
		}
		return printReport(command.OutOrStdout(), &report)
	}
	return command
}

// passJSON prints the agent's answer as it came.
func passJSON(command *cobra.Command, agent control.Client, query status.Query) error {
	answer, err := control.Report[json.RawMessage](command.Context(), agent, query)
	if err == nil {
		_, err = fmt.Fprintf(command.OutOrStdout(), "%s\n", answer)
	}
	return err
}

func printReport(to io.Writer, report *status.Report) error {
	out := printable.NewTable(to)
	out.Row(fmt.Sprintf("%s/%s, version %s, up for %s", report.Site, report.Gateway, report.Version, roughly(report.UptimeSeconds)))
	if pushed := commission.DescribePush(report.Pushes.Config); pushed != "" {
		out.Row("Config: " + pushed)
	}
	out.Row()
	printTrouble(out, report)
	out.Row()
	printPath(out, report)
	printDevices(out, report)
	for _, list := range []struct {
		title  string
		events []status.Event
	}{{"Recent events", report.Events}, {"Recent invalid messages", report.Invalid}} {
		if len(list.events) > 0 {
			out.Row()
			out.Row(list.title)
		}
		for _, event := range list.events {
			out.Row(event.Time.Std().Local().Format(time.DateTime), event.Device, cmp.Or(event.Topic, string(event.Type)), eventText(event))
		}
	}
	return out.Flush()
}

func printTrouble(out printable.Table, report *status.Report) {
	for _, alarm := range report.Standing {
		out.Row("ALARM", alarm.Device+": "+strings.TrimPrefix(alarm.State, "alarm ")+": "+withAge(alarm.Reason, alarm.ReasonSeconds))
	}
	if more := report.Alarms - len(report.Standing); more > 0 {
		out.Row("", fmt.Sprintf("... and %d more; --all lists up to %d", more, message.MaxNamedTrouble))
	}
	for _, problem := range report.Problems {
		out.Row("PROBLEM", problem.Text)
		out.Row("", "Next: "+problem.NextStep)
	}
	if report.Troubled > 0 {
		out.Row(english.Plural(report.Troubled, "device is", "devices are") + " in trouble.")
	} else if len(report.Problems) == 0 {
		out.Row("No problems.")
	}
}

func withAge(reason string, seconds *int64) string {
	if seconds == nil {
		return reason
	}
	return fmt.Sprintf("%s (%s ago)", reason, roughly(*seconds))
}

func eventText(event status.Event) string {
	if event.Encoding != "" {
		return fmt.Sprintf("%s: in %s: %.80s", event.Text, event.Encoding, event.Payload)
	}
	if event.Payload != "" {
		return fmt.Sprintf("%s: %.80s", event.Text, event.Payload)
	}
	if event.Advice != "" {
		return fmt.Sprintf("%.160s. %s", event.Text, event.Advice)
	}
	return fmt.Sprintf("%.160s", event.Text)
}

func printPath(out printable.Table, report *status.Report) {
	trend, stored := report.Trend, report.Buffer
	out.Row("Devices", fmt.Sprintf("%d of %d connected, %s samples/s", report.Connected, report.Input.Devices, perSecond(trend.Samples)))
	backlog := fmt.Sprintf("%d messages waiting, %s of %s used, %s stored/s",
		stored.Count, settings.Size(stored.MessageBytes), settings.Size(stored.Capacity), perSecond(trend.Stored))
	if trend.OldestSeconds > 0 {
		backlog += ", oldest " + roughly(int64(trend.OldestSeconds))
	}
	if trend.FullSeconds != nil {
		backlog += ", full in " + roughly(int64(*trend.FullSeconds))
	} else if trend.DrainedSeconds != nil {
		backlog += ", drained in " + roughly(int64(*trend.DrainedSeconds))
	}
	out.Row("Buffer", backlog)
	out.Row("Uplink", fmt.Sprintf("%s, %s confirmed/s, %s", report.Uplink.State, perSecond(trend.Confirmed), report.Uplink.URL))
}

func printDevices(out printable.Table, report *status.Report) {
	out.Row()
	if report.Found == 0 {
		out.Row("No device to list.")
		return
	}
	out.Row("DEVICE", "STATE", "VALUE", "AGE", "RATE", "ERRORS", "ORDER", "REASON")
	for _, device := range report.Devices {
		age := "never"
		if device.AgeSeconds != nil {
			age = roughly(int64(*device.AgeSeconds))
		}
		out.Row(device.ID, device.Summary, cmp.Or(device.Reading, "-"), age, perSecond(device.Rate)+"/s",
			device.Errors, cmp.Or(device.Order, "-"), withAge(device.Reason, device.ReasonSeconds))
	}
	if more := report.Found - len(report.Devices); more > 0 {
		out.Row(fmt.Sprintf("... and %d more; add --all, or part of an id", more))
	}
}

func perSecond(rate float64) string {
	if rate >= 10 {
		return strconv.FormatFloat(rate, 'f', 0, 64)
	}
	return strconv.FormatFloat(rate, 'g', 2, 64)
}
