package main

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/recording"
)

type weighOptions struct {
	settings           aggregate.Weighing
	format             recording.Format
	configPath         *string
	device, svg        string
	suggests, usesJSON bool
}

func newWeighCommand() *cobra.Command {
	var o weighOptions
	command := &cobra.Command{
		Use:   "weigh FILE",
		Short: "Show the weighings in a recording, with no broker",
		Long: "Runs a recording through the agent's weigher. FILE is CSV with a time and a weight on each line,\n" +
			"or comes from `weighbridge watch --record`. It sends and stores nothing.",
		Example: `  weighbridge weigh floor1.jsonl --svg floor1.svg
  weighbridge weigh belt.csv --rule conveyor --min-load 50g
  weighbridge weigh log.csv --suggest
  weighbridge weigh floor1.jsonl --device floor1`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return o.run(command, args[0]) },
	}
	o.configPath = configFlag(command)
	flags := command.Flags()
	flags.StringVar(&o.device, "device", "", "start from the settings that the config gives the device with this `id`")
	flags.Func("rule", "the `rule`: highest, first, last, average, conveyor, silo, each or print", func(text string) error {
		return o.settings.Rule.UnmarshalText([]byte(text))
	})
	weight := func(into *message.Quantity) func(string) error {
		return func(text string) error { return into.UnmarshalText([]byte(text)) }
	}
	flags.Func("step", "the display step, a `weight` such as 0.005 or 5g", weight(&o.settings.Step))
	flags.Func("min-load", "the `weight` above which a load begins", weight(&o.settings.MinLoad))
	flags.Func("band", "the `weight` by which a rest may stray from its mean", weight(&o.settings.Band))
	flags.DurationVar(&o.settings.Settle, "settle", 0, "the shortest rest, such as 500ms")
	flags.Bool("ignore-flag", false, "work out stability from the readings, whatever the scale says")
	flags.StringVar(&o.format.Column, "column", "", "the `heading` or number of the column of weights")
	flags.StringVar(&o.format.TimeColumn, "time-column", "", "the `heading` or number of the column of times")
	flags.Func("time-unit", "the `unit` of times that are plain numbers: s, ms or us", func(text string) error {
		o.format.TimeUnit = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond}[text]
		if o.format.TimeUnit == 0 {
			return errors.New("it must be s, ms or us")
		}
		return nil
	})
	flags.Float64Var(&o.format.Rate, "rate", 0, "`samples` a second, for a file without times")
	flags.Func("decimal", "the decimal `mark`, . or ,", func(text string) error {
		if text != "." && text != "," {
			return errors.New("it must be . or ,")
		}
		o.format.Decimal = text[0]
		return nil
	})
	flags.StringVar(&o.format.Unit, "unit", "", "the `unit` of weights, if the file names none")
	flags.StringVar(&o.svg, "svg", "", "draw the curve and its loads in this `file`")
	flags.BoolVar(&o.suggests, "suggest", false, "also print settings to paste")
	flags.BoolVar(&o.usesJSON, "json", false, "print a line of JSON for each event, and one for the findings")
	command.MarkFlagsMutuallyExclusive("suggest", "json")
	return command
}

// weighing lays the flags over the config, which is read only if --config or --device asks for it.
func (o *weighOptions) weighing(command *cobra.Command) (aggregate.Weighing, error) {
	flags, settings := command.Flags(), aggregate.Settings{Weighing: o.settings}
	if flags.Changed("ignore-flag") {
		ignores, _ := flags.GetBool("ignore-flag")
		settings.Weighing.IgnoreFlag = &ignores
	}
	isRateSane := o.format.Rate >= 0.001 && o.format.Rate <= 1e6
	if flags.Changed("rate") && !isRateSane {
		return settings.Weighing, errors.New("--rate: must be from 0.001 to 1000000")
	}
	if flags.Changed("config") || o.device != "" {
		loaded, err := loadConfig(*o.configPath)
		if err != nil {
			return settings.Weighing, err
		}
		roster, device := loaded.Roster(), o.device
		declared := slices.Sorted(maps.Keys(roster.Declared))
		if device == "" && len(declared) == 1 {
			device = declared[0]
		}
		if !roster.Declared[device] && len(declared) > 0 {
			command.PrintErrf("No entry of the config has that id, so patterns and the general settings apply. --device may be: %s\n", strings.Join(declared, ", "))
		}
		settings = settings.Over(roster.Settings(device, ""))
	}
	if settings.Weighing.Rule == weighing.None {
		return settings.Weighing, errors.New("the rule none finds no weighings: give another with --rule")
	}
	return settings.Weighing, settings.Weighing.Validate()
}

func (o *weighOptions) run(command *cobra.Command, path string) error {
	settings, err := o.weighing(command)
	if err != nil {
		return err
	}
	// Nothing here looks at the context, or needs cleaning up, so Ctrl-C ends the program at once.
	signal.Reset(os.Interrupt, syscall.SIGTERM)
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	result, err := recording.Weigh(file, o.format, settings)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	out := bufio.NewWriter(command.OutOrStdout())
	if o.usesJSON {
		err = result.PrintJSON(out)
	} else {
		err = result.Print(out)
	}
	if err == nil && o.suggests {
		err = recording.Suggest(out, file, o.format, settings, result)
	}
	if err == nil && o.svg != "" {
		err = writeSVG(result, o.svg, file)
	}
	return errors.Join(out.Flush(), err)
}

func writeSVG(result *recording.Result, path string, source *os.File) error {
	existing, errExisting := os.Stat(path)
	recorded, errRecorded := source.Stat()
	if errExisting == nil && errRecorded == nil && os.SameFile(existing, recorded) {
		return errors.New("--svg: that is the recording itself; name another file")
	}
	drawing, err := os.Create(path)
	if err != nil {
		return fmt.Errorf("--svg: %w", err)
	}
	return errors.Join(result.WriteSVG(drawing, filepath.Base(source.Name())), drawing.Close())
}
