package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// verification is all that verify found.
type verification struct {
	history.Verdict
	Consumer *history.Comparison `json:"consumer,omitempty"`
}

func newVerifyCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:   "verify",
		Short: "Say from the series numbers whether anything is missing or numbered twice, here or in a consumer's database",
		Example: `  weighbridge-backend history verify
  weighbridge-backend history verify --consumer postgres://erp@db2/erp --from 2027-01-01 --to 2027-02-01`,
		Args: cobra.NoArgs,
	}
	var span history.Filter
	flags := command.Flags()
	flags.Var(timeFlag{&span.From}, "from", "leave out what lies before this time")
	flags.Var(timeFlag{&span.To}, "to", "with --consumer, expect nothing from this time on")
	other := flags.String("consumer", "", "also hold this `database` of a kit consumer against the history")
	group := flags.String("group", "", "the consumer's `group`, if its database has several")
	types := flags.StringSlice("type", []string{string(message.TypeWeightMeasured)}, "the `types` of event that the consumer should have")
	asJSON := jsonFlag(command)
	command.RunE = reading(o, func(ctx context.Context, store *history.Store, _ []string) (err error) {
		var found verification
		switch {
		case *other != "":
			found.Consumer, err = compare(ctx, o, store, *other, *group, span, *types)
		case flags.Changed("to") || flags.Changed("group") || flags.Changed("type"):
			err = errors.New("--to, --group and --type need --consumer")
		}
		if err != nil {
			return err
		}
		if found.Verdict, err = store.Verify(ctx, span.From); err != nil {
			return err
		}
		if *asJSON {
			return errors.Join(printJSON(command, found), found.failure())
		}
		printVerdict(command, found.Verdict)
		if found.Consumer != nil {
			printComparison(command, *found.Consumer)
		}
		return found.failure()
	})
	return command
}

// compare expects only what the group binds, if the config file has that group.
func compare(
	ctx context.Context, o *options, store *history.Store, database, groupName string, span history.Filter, types []string,
) (*history.Comparison, error) {
	config, err := o.load()
	if err != nil {
		return nil, err
	}
	expected := history.Expectation{Filter: span}
	for _, text := range types {
		kind := eventType(text)
		if kind.Exchange() != message.ExchangeEvents {
			return nil, fmt.Errorf("--type: %s is no event", kind)
		}
		expected.Types = append(expected.Types, kind)
	}
	if len(types) == 0 {
		return nil, errors.New("--type: name at least one")
	}
	location, err := history.ParseLocation(database)
	if err = cmp.Or(err, span.Validate()); err != nil {
		return nil, err
	}
	other, err := history.OpenConsumer(ctx, location, groupName)
	if err != nil {
		return nil, err
	}
	group, _ := config.Consumer.Topology.Group(other.Group)
	expected.Bind = group.Selection()
	comparison, err := store.Compare(ctx, other, expected)
	return &comparison, errors.Join(err, other.Close())
}

func (v verification) failure() error {
	var failures []error
	if v.Missing > 0 {
		failures = append(failures, fmt.Errorf("%d messages are missing. They may still be on their way, or wait in `dead list`; "+
			"`replay --from` fetches events and aggregates from the archive", v.Missing))
	}
	if v.Reused > 0 {
		failures = append(failures, fmt.Errorf("%d series numbers were used twice. `history export --type %s` lists what the history "+
			"left out. Check the orders and silo flows of those devices at that time; --from a later time then leaves them out",
			v.Reused, history.TypeDoubleBookingRemoved))
	}
	if other := v.Consumer; other != nil && other.Missing > 0 {
		failures = append(failures, fmt.Errorf("%s lacks %d messages. They may wait in its queue, or in `dead list`; "+
			"`replay --group %[1]s --from` sends them again", other.Group, other.Missing))
	}
	return errors.Join(failures...)
}

func printComparison(command *cobra.Command, comparison history.Comparison) {
	for _, absent := range comparison.Absent {
		say(command, "ABSENT   %s/%s: %s lacks the %s of %s, id %s", absent.Source[1:], absent.Device, comparison.Group, absent.Type, absent.Time, absent.ID)
	}
	say(command, "%s has %d of the %d messages that it should have.", comparison.Group, comparison.Expected-comparison.Missing, comparison.Expected)
}

func printVerdict(command *cobra.Command, verdict history.Verdict) {
	for _, gap := range verdict.Gaps {
		run := fmt.Sprintf("%s: numbers %d to %d, before %s", describeSeries(gap.Series), gap.First, gap.Last, gap.Before)
		switch {
		case gap.Reason != "":
			say(command, "dropped  %s; DATA_DROPPED explains it: %s", run, gap.Reason)
		case gap.First == 1:
			say(command, "MISSING  %s; the history may have started later than the device", run)
		default:
			say(command, "MISSING  %s", run)
		}
	}
	for _, reuse := range verdict.Reuses {
		say(command, "REUSED   %s: numbers %d to %d were used twice, from %s on. The gateway's data folder was put back from an older "+
			"image, or copied", describeSeries(reuse.Series), reuse.First, reuse.Last, reuse.Time)
	}
	for _, drop := range verdict.Drops {
		count := "an unknown number of"
		if drop.Count > 0 {
			count = fmt.Sprint(drop.Count)
		}
		say(command, "reported %s/%s at %s: DATA_DROPPED of %s messages or samples, naming no series: %s %s",
			drop.Source[1:], drop.Device, drop.Time, count, drop.Reason, drop.Detail)
	}
	for _, ending := range verdict.Endings {
		say(command, "unknown  %s: ends with number %d at %s, and a new series follows. The gateway was replaced, or "+
			"lost its state of this device, so what it had not sent yet, its open minute included, cannot be known",
			describeSeries(ending.Series), ending.Last, ending.Time)
	}
	say(command, "%d messages in %d series: %d missing, %d dropped with a reason, %d series cut off. "+
		"Messages after a series' newest cannot be known.", verdict.Messages, verdict.Series, verdict.Missing, verdict.Dropped, len(verdict.Endings))
}

func describeSeries(series history.Series) string {
	return fmt.Sprintf("%s/%s %s (series %s)", series.Source[1:], series.Device, strings.TrimPrefix(series.Exchange, "weighbridge."), series.ID)
}
