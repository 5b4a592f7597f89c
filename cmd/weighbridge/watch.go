package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
)

func newWatchCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "watch DEVICE",
		Short: "Follow one device's readings, events and raw frames",
		Long:  "Print the device's reading whenever it changes, up to four times a second, and each of its events, until Ctrl-C.",
		Example: `  weighbridge watch floor1
  weighbridge watch floor1 --raw
  weighbridge watch floor1 --record floor1.jsonl --for 2m`,
		Args: cobra.ExactArgs(1),
	}
	path := configFlag(command)
	var look status.Look
	command.Flags().StringVar(&look.Channel, "channel", "", "the `channel` whose every sample --json gives (default the main one)")
	raw := command.Flags().Bool("raw", false, "print every frame or payload beside what it was read as")
	asJSON := command.Flags().Bool("json", false, "print a JSON line four times a second, with the samples since the last")
	record := command.Flags().String("record", "", "also write the lines of --json to this `file`, for weighbridge weigh")
	span := command.Flags().Duration("for", 0, "stop after this long")
	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) (ids []string, _ cobra.ShellCompDirective) {
		if len(args) == 0 {
			ids = completeDevice(command, *path, typed)
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		agent, err := agentOf(*path)
		if err != nil {
			return err
		}
		look.Device = args[0]
		if *raw {
			look.Frames = status.MaxFrames
		}
		show := (&tracePrinter{out: command.OutOrStdout(), raw: *raw}).print
		if *asJSON {
			show = func(trace *status.Trace) error { return writeJSONLine(command.OutOrStdout(), trace) }
		}
		if *record == "" {
			return follow(command.Context(), agent, look, *span, show)
		}
		recording, err := os.Create(*record)
		if err != nil {
			return err
		}
		err = follow(command.Context(), agent, look, *span, func(trace *status.Trace) error {
			return errors.Join(writeJSONLine(recording, trace), show(trace))
		})
		return errors.Join(err, recording.Close())
	}
	return command
}

// follow shows one trace after another, until ctx ends or a span above zero is over.
func follow(ctx context.Context, agent control.Client, look status.Look, span time.Duration, show func(*status.Trace) error) error {
	pace := time.NewTicker(250 * time.Millisecond)
	defer pace.Stop()
	for start := time.Now(); ; {
		trace, err := agent.Watch(ctx, look)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		case look.Channel != "" && trace.Channel != look.Channel && len(trace.Device.Values) > 0:
			return fmt.Errorf("the device has no channel %q", look.Channel)
		}
		if err := show(&trace); err != nil || (span > 0 && time.Since(start) >= span) {
			return err
		}
		look.After = trace.Next
		select {
		case <-pace.C:
		case <-ctx.Done():
		}
	}
}

// tracePrinter prints what is new in each trace.
type tracePrinter struct {
	out       io.Writer
	raw       bool
	reading   string
	lastFrame uint64
	err       error
}

func (p *tracePrinter) line(at message.Time, text string) {
	_, err := fmt.Fprintln(p.out, at.Std().Local().Format("15:04:05.000 "), printable.Text(text))
	p.err = cmp.Or(p.err, err)
}

func (p *tracePrinter) print(trace *status.Trace) error {
	for _, frame := range trace.Frames {
		if p.lastFrame > 0 && frame.Number > p.lastFrame+1 {
			p.line(frame.Time, fmt.Sprintf("(%d frames came too fast to show)", frame.Number-p.lastFrame-1))
		}
		p.lastFrame = frame.Number
		p.line(frame.Time, frame.Raw+"  ->  "+frame.Meaning)
	}
	for _, event := range trace.Events {
		p.line(event.Time, string(event.Type)+"  "+eventText(event))
	}
	device := &trace.Device
	parts := []string{device.Reading, device.Summary, device.Reason, strings.Join(device.Others, ", ")}
	reading := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "  ")
	if reading != p.reading && (!p.raw || p.reading == "") {
		at := device.Time
		if !device.Connected || at == 0 {
			at = message.TimeOf(time.Now())
		}
		p.reading = reading
		p.line(at, reading)
	}
	return p.err
}
