package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

// maxTriedBytes is above any packet limit that a gateway would have.
const maxTriedBytes = 16 << 20

func newTryCommand() *cobra.Command {
	var publish mqtt.Publish
	var received string
	command := &cobra.Command{
		Use:   "try --topic TOPIC < PAYLOAD",
		Short: "Show what a message would become, with no broker",
		Long: "Reads a payload from standard input, and shows which route matches and what comes out.\n" +
			"It sends and stores nothing. It exits with 1 if the message would be invalid.",
		Example: `  echo '{"weight":12.340,"unit":"kg"}' | weighbridge try --topic devices/floor1/raw
  weighbridge try --config configs/routes/tasmota.yaml --topic tele/pump/SENSOR < captured.json`,
		Args: cobra.NoArgs,
	}
	path := configFlag(command)
	command.Flags().StringVarP(&publish.Topic, "topic", "t", "", "the MQTT `topic`")
	command.Flags().BoolVar(&publish.Retain, "retain", false, "treat the message as retained")
	command.Flags().StringVar(&received, "now", "", "the `time` of receipt, such as 2027-01-02T04:38:00Z (default: the clock's)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if publish.Topic == "" || strings.ContainsAny(publish.Topic, "+#") {
			return errors.New("--topic: give the topic that a device publishes to, with no + or #")
		}
		now := message.TimeOf(time.Now())
		if received != "" {
			if err := now.UnmarshalText([]byte(received)); err != nil {
				return fmt.Errorf("--now: %w", err)
			}
		}
		loaded, err := loadConfig(*path)
		if errors.Is(err, errNoConfig) && !command.Flags().Changed("config") {
			loaded, err = &config.Config{Site: "SITE", Gateway: "GATEWAY"}, nil
		}
		if err != nil {
			return err
		}
		return try(command, loaded, &publish, now)
	}
	return command
}

func try(command *cobra.Command, loaded *config.Config, publish *mqtt.Publish, now message.Time) error {
	decoder, err := loaded.Decoder()
	if err != nil {
		return err
	}
	if publish.Payload, err = io.ReadAll(io.LimitReader(command.InOrStdin(), maxTriedBytes+1)); err != nil {
		return fmt.Errorf("read the payload: %w", err)
	}
	if len(publish.Payload) > maxTriedBytes {
		return fmt.Errorf("the payload is over the limit of %d bytes", maxTriedBytes)
	}
	result := decoder.Decode(publish, now)
	out := triedReport{printable.NewTable(command.OutOrStdout())}
	out.result(result, now)
	if err := out.Flush(); err != nil {
		return fmt.Errorf("write the result: %w", err)
	}
	if result.Kind == payload.KindInvalid {
		return fmt.Errorf("invalid, and would go to %s: %s", message.ExchangeInvalid, result.Reason)
	}
	return nil
}

// triedReport prints a result as lines of a name and a value.
type triedReport struct{ printable.Table }

// line prints nothing for an empty value, and spells out what could drive a terminal.
func (r triedReport) line(name, value string) {
	if value != "" {
		r.Row(name, value)
	}
}

func (r triedReport) result(result *payload.Result, now message.Time) {
	r.line("route", result.Route)
	r.line("device", result.Device)
	r.line("profile", result.Profile)
	if result.Mark.HasSeq {
		r.line("seq", strconv.FormatUint(result.Mark.Seq, 10))
	}
	switch result.Kind {
	case payload.KindSamples:
		for i := range result.Samples {
			r.sample(i+1, &result.Samples[i], now)
		}
	case payload.KindEvent:
		event, _ := result.Event.Data.(message.DeviceEvent)
		r.line("event", string(event.Name))
		r.line("  time", triedTime(result.Event.Time, result.Event.TimeQuality, now))
		r.line("  data", string(event.Fields))
	case payload.KindStatus:
		r.line("status", map[bool]string{true: "online", false: "offline"}[result.Online])
	case payload.KindReply:
		r.line("reply to", result.Reply.Command)
		r.line("  status", string(result.Reply.Status))
		r.line("  reason", result.Reply.Reason)
		r.line("  data", string(result.Reply.Data))
	case payload.KindNone:
		if result.Forward == nil {
			r.line("result", "nothing leaves the gateway")
		}
	}
	if parcel := result.Forward; parcel != nil {
		r.line("forward to", parcel.Exchange)
		r.line("  routing key", parcel.Key)
	}
}

func (r triedReport) sample(number int, sample *message.Sample, now message.Time) {
	r.line(fmt.Sprint("sample ", number), triedTime(sample.Time, sample.TimeQuality, now))
	r.line("  device's time", sample.OriginalTime)
	for _, channel := range sample.Channels {
		value := "missing"
		if !channel.Missing {
			value = strings.TrimSpace(channel.Value.String() + " " + channel.Unit)
		}
		r.line("  channel "+channel.Name, value)
	}
	for _, label := range sample.Labels {
		r.line("  label "+label.Name, strconv.Quote(label.Value))
	}
	if sample.Stability != message.StabilityUnknown {
		r.line("  stable", strconv.FormatBool(sample.Stability == message.Stable))
	}
}

func triedTime(at message.Time, quality message.TimeQuality, now message.Time) string {
	text := at.String()
	if at == now {
		text = "the time of receipt"
	}
	if quality != "" {
		text += ", flagged timequality: " + string(quality)
	}
	return text
}
