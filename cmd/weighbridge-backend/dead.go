package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend"
	"github.com/weighbridge-io/weighbridge/bridge/backend/dead"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
)

// deadQueues is the choice of queues that all `dead` commands share.
type deadQueues struct {
	*options
	named []string
}

func newDeadCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:   "dead",
		Short: "List, show, retry or discard dead letters, invalid messages and unrouted ones",
		Example: `  weighbridge-backend dead list -c topology.yaml
  weighbridge-backend dead show ID
  weighbridge-backend dead retry --queue mes --all
  weighbridge-backend dead discard --queue invalid ID`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	queues := &deadQueues{options: o}
	command.PersistentFlags().StringSliceVar(&queues.named, "queue", nil,
		"invalid, unrouted, or a group's `name` (default those two, history, and the file's groups)")
	o.managementFlag(command, "to find all groups")
	command.AddCommand(queues.newListCommand(), queues.newShowCommand(), queues.newRetryCommand(), queues.newDiscardCommand())
	return command
}

// each passes over a queue that does not exist, unless it was asked for by name.
func (d *deadQueues) each(command *cobra.Command, use func(*link.Conn, dead.Queue) error) error {
	config, err := d.loadWithBroker()
	if err != nil {
		return err
	}
	names := d.named
	if len(names) == 0 {
		if names, err = knownGroups(command, config); err != nil {
			return err
		}
		names = append(names, string(dead.Invalid), string(dead.Unrouted))
	}
	conn, err := link.Dial(command.Context(), config.Consumer.AMQP, "weighbridge dead")
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	for _, name := range names {
		// RabbitMQ's name for the queue will do as well.
		name = strings.TrimPrefix(strings.TrimSuffix(strings.TrimPrefix(name, topology.GroupPrefix), ".dead"), "weighbridge.")
		err := use(conn, dead.Queue(fmt.Sprintf("%.200s", name)))
		mayBeAbsent := len(d.named) == 0 && errors.Is(err, dead.ErrNoQueue)
		if err != nil && !mayBeAbsent {
			return err
		}
	}
	return nil
}

// knownGroups says so if there may be others.
func knownGroups(command *cobra.Command, config backend.Config) (names []string, err error) {
	if config.Management.URL != "" {
		return config.Management.Groups(command.Context(), config.Consumer.AMQP.URLs[0])
	}
	if len(config.Consumer.Topology.Groups) == 0 {
		// JSON output stays JSON.
		out := command.OutOrStdout()
		if asJSON, _ := command.Flags().GetBool("json"); asJSON {
			out = command.ErrOrStderr()
		}
		fmt.Fprintln(out, "note: AMQP cannot list groups, so the dead letters of any but history are unknown; give --config, --management or --queue")
	}
	consuming, _ := config.WithHistory()
	for _, group := range consuming.Topology.Groups {
		names = append(names, group.Name)
	}
	return names, nil
}

func (d *deadQueues) newListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the oldest messages of each queue, and leave them there", Args: cobra.NoArgs}
	limit, asJSON := command.Flags().Int("limit", 50, "the most messages to list from each queue; 0 for all"), jsonFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return d.each(command, func(conn *link.Conn, queue dead.Queue) error {
			most := cmp.Or(max(*limit, 0), dead.All)
			if !*asJSON {
				return printLetters(command, conn, queue, most)
			}
			var printing error
			err := queue.Look(command.Context(), conn, most, func(letter dead.Letter) bool {
				printing = printJSON(command, letter)
				return printing == nil
			})
			return cmp.Or(err, printing)
		})
	}
	return command
}

// pageRows is how many letters are held in memory, to line up their columns.
const pageRows = 1000

func printLetters(command *cobra.Command, conn *link.Conn, queue dead.Queue, limit int) error {
	waiting, err := queue.Count(conn)
	if err != nil {
		return err
	}
	if limit < waiting {
		say(command, "%s: %d waiting; the oldest %d:", queue, waiting, limit)
	} else {
		say(command, "%s: %d waiting", queue, waiting)
	}
	out := printable.NewTable(command.OutOrStdout())
	var rows int
	var printing error
	err = queue.Look(command.Context(), conn, min(limit, waiting), func(letter dead.Letter) bool {
		out.Row("", letter.ID, formatTime(letter.Time), cmp.Or(letter.Topic, letter.RoutingKey), fmt.Sprintf("%.160s", letter.Reason))
		rows++
		if rows%pageRows == 0 {
			printing = out.Flush()
		}
		return printing == nil
	})
	return cmp.Or(err, printing, out.Flush())
}

func formatTime(at time.Time) string {
	if at.IsZero() {
		return "-"
	}
	return at.Format(time.RFC3339)
}

// picker picks letters by id, or all if it has no ids, and knows which ids it has not met.
type picker struct {
	ids, unmet []string
}

func pickByID(ids []string) *picker { return &picker{ids: ids, unmet: slices.Clone(ids)} }

func (p *picker) pick(letter dead.Letter) bool {
	p.unmet = slices.DeleteFunc(p.unmet, func(id string) bool { return id == letter.ID })
	return len(p.ids) == 0 || slices.Contains(p.ids, letter.ID)
}

func (p *picker) err() error {
	if len(p.unmet) > 0 {
		return fmt.Errorf("no waiting message has the id %s; for another group's, give --queue or --config", strings.Join(p.unmet, " or "))
	}
	return nil
}

func (d *deadQueues) newShowCommand() *cobra.Command {
	command := &cobra.Command{Use: "show ID...", Short: "Show messages whole, and leave them there", Args: cobra.MinimumNArgs(1)}
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, ids []string) error {
		picker := pickByID(ids)
		var printing error
		err := d.each(command, func(conn *link.Conn, queue dead.Queue) error {
			return queue.Look(command.Context(), conn, dead.All, func(letter dead.Letter) bool {
				if !picker.pick(letter) {
					return len(picker.unmet) > 0
				}
				shown := shownLetter{Letter: letter}
				shown.Payload, shown.Encoding = message.PayloadText(letter.Body)
				if *asJSON {
					printing = cmp.Or(printing, printJSON(command, shown))
				} else {
					shown.print(command)
				}
				return len(picker.unmet) > 0
			})
		})
		return cmp.Or(err, printing, picker.err())
	}
	return command
}

type shownLetter struct {
	dead.Letter
	Payload  string `json:"payload"`
	Encoding string `json:"encoding,omitempty"`
}

func (l shownLetter) print(command *cobra.Command) {
	for _, field := range [][2]string{
		{"id", l.ID}, {"queue", l.Queue.Name()}, {"type", l.Type}, {"key", l.RoutingKey}, {"topic", l.Topic}, {"group", l.Group},
		{"attempts", fmt.Sprint(l.Attempts)}, {"time", formatTime(l.Time)}, {"reason", l.Reason}, {"encoding", l.Encoding}, {"body", l.Payload},
	} {
		if field[1] != "" {
			say(command, "%-9s %s", field[0]+":", field[1])
		}
	}
}

func (d *deadQueues) newRetryCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "retry ID... | --all",
		Short: "Send messages to the group that failed on them, and unrouted ones to whoever is bound by now",
	}
	return d.acting(command, func(conn *link.Conn, queue dead.Queue, picker *picker) error {
		outcome, err := queue.Retry(command.Context(), conn, picker.pick)
		switch {
		case outcome.Done > 0 && queue == dead.Unrouted:
			say(command, "%s: %d sent again; those that nobody is bound for yet come back to it", queue, outcome.Done)
		case err == nil || outcome.Done > 0:
			say(command, "%s: %d sent again", queue, outcome.Done)
		}
		if outcome.Left > 0 {
			say(command, "%s: %d left, since they never reached a consumer: mend the device or its route, then discard them", queue, outcome.Left)
		}
		if err == nil && outcome.Left > 0 && len(picker.ids) > 0 {
			return errors.New("not all of them could be retried")
		}
		return err
	})
}

func (d *deadQueues) newDiscardCommand() *cobra.Command {
	command := &cobra.Command{Use: "discard ID... | --queue NAME --all", Short: "Delete messages for good"}
	return d.acting(command, func(conn *link.Conn, queue dead.Queue, picker *picker) error {
		if len(picker.ids) == 0 && len(d.named) == 0 {
			return errors.New("--all deletes for good, so name the queue with --queue")
		}
		outcome, err := queue.Discard(command.Context(), conn, picker.pick)
		if err == nil || outcome.Done > 0 {
			say(command, "%s: %d discarded", queue, outcome.Done)
		}
		return err
	})
}

func (d *deadQueues) acting(command *cobra.Command, act func(*link.Conn, dead.Queue, *picker) error) *cobra.Command {
	all := command.Flags().Bool("all", false, "every message that waits")
	command.RunE = func(command *cobra.Command, ids []string) error {
		if *all == (len(ids) > 0) {
			return errors.New("give either ids, as `dead list` shows them, or --all")
		}
		picker := pickByID(ids)
		err := d.each(command, func(conn *link.Conn, queue dead.Queue) error { return act(conn, queue, picker) })
		return cmp.Or(err, picker.err())
	}
	return command
}
