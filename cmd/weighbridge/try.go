package main

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/util/commandwords"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

// maxTriedBytes is above any packet limit that a gateway would have.
const maxTriedBytes = 16 << 20

// trial is the flags of `try`.
type trial struct {
	topic, received, encoding string
	retain                    bool
	after                     []string
	command, data             string
}

func newTryCommand() *cobra.Command {
	var t trial
	command := &cobra.Command{
		Use:   "try --topic TOPIC < PAYLOAD",
		Short: "Show what a message would become, with no broker",
		Long: "Reads a payload from standard input, and shows which route matches and what comes out.\n" +
			"It sends and stores nothing. It exits with 1 if the message would be invalid.",
		Example: `  echo '{"weight":12.340,"unit":"kg"}' | weighbridge try --topic devices/floor1/raw
  weighbridge try --config configs/routes/tasmota.yaml --topic tele/pump/SENSOR < captured.json
  echo Online | weighbridge try --config configs/routes/tasmota.yaml --topic tele/pump/LWT --command SWITCH_ON
  weighbridge try --after spBv1.0/hall/NBIRTH/edge1=birth.bin --topic spBv1.0/hall/NDATA/edge1 < data.bin`,
		Args: cobra.NoArgs,
	}
	path, flags := configFlag(command), command.Flags()
	flags.StringVarP(&t.topic, "topic", "t", "", "the MQTT `topic`")
	flags.BoolVar(&t.retain, "retain", false, "treat the message as retained")
	flags.StringVar(&t.received, "now", "", "the `time` of receipt, such as 2027-01-02T04:38:00Z (default: the clock's)")
	flags.StringVar(&t.encoding, "encoding", "", "read payloads as `hex` or base64, not as they are")
	flags.StringArrayVar(&t.after, "after", nil, "take an earlier message first, such as a Sparkplug birth, as `TOPIC=FILE`; may be repeated")
	flags.StringVar(&t.command, "command", "", "also show how a command of this `type` would reach the device")
	flags.StringVar(&t.data, "data", "", "that command's data, in `JSON`")
	command.RunE = func(command *cobra.Command, _ []string) error {
		loaded, err := loadConfig(*path)
		if errors.Is(err, errNoConfig) && !flags.Changed("config") {
			loaded, err = &config.Config{Site: "SITE", Gateway: "GATEWAY"}, nil
		}
		if err != nil {
			return err
		}
		_ = printPushes(command.ErrOrStderr(), loaded.PushState(), loaded.PushProblems()) // It is only a remark.
		decoder, err := loaded.Decoder()
		if err != nil {
			return err
		}
		return t.run(decoder, inputOf(command), command.OutOrStdout())
	}
	return command
}

func (t *trial) run(decoder *payload.Decoder, in io.Reader, out io.Writer) error {
	if t.topic == "" || strings.ContainsAny(t.topic, "+#") {
		return errors.New("--topic: give the topic that a device publishes to, with no + or #")
	}
	now := message.TimeOf(time.Now())
	if t.received != "" {
		if err := now.UnmarshalText([]byte(t.received)); err != nil {
			return fmt.Errorf("--now: %w", err)
		}
	}
	for _, earlier := range t.after {
		if err := t.takeEarlier(decoder, earlier, now); err != nil {
			return fmt.Errorf("--after %s: %w", earlier, err)
		}
	}
	body, err := t.readPayload(in)
	if err != nil {
		return err
	}
	result := decoder.Decode(&mqtt.Publish{Topic: t.topic, Payload: body, Retain: t.retain}, now)
	decoder.Taken(noStore{})
	report := triedReport{printable.NewTable(out), now}
	report.result(result)
	err = invalidError(result)
	if err == nil && t.command != "" {
		err = t.showCommand(decoder, result, report)
	}
	return errors.Join(report.Flush(), err)
}

func (t *trial) takeEarlier(decoder *payload.Decoder, argument string, now message.Time) error {
	topic, path, ok := strings.Cut(argument, "=")
	if !ok {
		return errors.New("write TOPIC=FILE")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	body, err := t.readPayload(file)
	if err != nil {
		return err
	}
	result := decoder.Decode(&mqtt.Publish{Topic: topic, Payload: body}, now)
	decoder.Taken(noStore{})
	return invalidError(result)
}

func (t *trial) readPayload(in io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(in, maxTriedBytes+1))
	switch encoding := strings.ToLower(t.encoding); {
	case err != nil:
	case len(body) > maxTriedBytes:
		err = fmt.Errorf("it is over the limit of %d bytes", maxTriedBytes)
	case encoding == "hex":
		body, err = hex.AppendDecode(nil, bytes.Join(bytes.Fields(body), nil))
	case encoding == "base64":
		body, err = base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(body))
	case encoding != "":
		return nil, fmt.Errorf("--encoding: %q is neither hex nor base64", t.encoding)
	}
	if err != nil {
		return nil, fmt.Errorf("read the payload: %w", err)
	}
	return body, nil
}

func (t *trial) showCommand(decoder *payload.Decoder, result *payload.Result, report triedReport) error {
	if len(result.Inputs) == 0 || result.Inputs[0].Device == "" {
		return errors.New("--command: the message is from no device")
	}
	words := []string{}
	if t.data != "" {
		words = append(words, t.data)
	}
	kind, data, err := commandwords.Parse(t.command, words...)
	if err != nil {
		return fmt.Errorf("--command: %w", err)
	}
	ways, err := decoder.Publications(result.Inputs[0].Device, message.Command{ID: "ID", Type: kind, Time: report.now, Data: data})
	if err != nil {
		return fmt.Errorf("the command would be rejected: %w", err)
	}
	for _, way := range ways {
		report.line("command to", way.Topic)
		report.line("  payload", string(way.Payload))
	}
	return nil
}

func invalidError(result *payload.Result) error {
	if len(result.Inputs) == 0 || result.Inputs[0].Kind != input.KindInvalid {
		return nil
	}
	return fmt.Errorf("invalid, and would go to %s: %s", message.ExchangeInvalid, result.Inputs[0].Reason)
}

// noStore keeps nothing.
type noStore struct{}

func (noStore) Put(string, []byte) {}
func (noStore) Delete(string)      {}
