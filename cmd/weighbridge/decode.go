package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales"
	"github.com/weighbridge-io/weighbridge/scales/custom"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// decodedFrame is one line of output. What a frame does not tell is null.
type decodedFrame struct {
	Kind   string  `json:"kind"`
	Value  *string `json:"value"`
	Unit   *string `json:"unit"`
	Stable *bool   `json:"stable"`
	Mode   *string `json:"mode"`
	Tare   *string `json:"tare,omitempty"`
	Code   string  `json:"code,omitempty"`
}

func newDecodeCommand() *cobra.Command {
	var config scales.Config
	var pattern string
	command := &cobra.Command{
		Use:   "decode --protocol PROTOCOL",
		Short: "Decode bytes captured from a scale",
		Long: "Read bytes from standard input, and print a JSON line for each frame. Its kind is weight, overload,\n" +
			"underload, busy, error, ack, read or invalid.",
		Example: "  weighbridge decode --protocol toledo-continuous --variant checksum < capture.bin\n" +
			`  printf 'S S     12.340 kg\r\n' | weighbridge decode --protocol mt-sics`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config.Reader.Pattern = pattern
			if pattern != "" {
				config.Custom = &custom.Config{Pattern: pattern}
			}
			return decodeCapture(cmd, config)
		},
	}
	flags := command.Flags()
	flags.StringVar(&config.Protocol, "protocol", "", "one of "+scales.ProtocolNames())
	flags.StringVar(&config.Variant, "variant", "", "the protocol's variant")
	flags.StringVar(&config.FixedZeros, "fixed-zeros", wire.ZerosIncluded,
		"whether a Toledo frame's fixed zeros are included in its digits, or to be appended")
	flags.StringVar(&pattern, "pattern", "", "the line pattern of a custom protocol or a reader")
	cobra.CheckErr(command.MarkFlagRequired("protocol"))
	return command
}

func decodeCapture(cmd *cobra.Command, config scales.Config) error {
	protocol, err := config.NewProtocol()
	if err != nil {
		return err
	}
	lines := bufio.NewWriter(cmd.OutOrStdout())
	out := json.NewEncoder(lines)
	var failure error
	decoder := wire.NewDecoder(protocol, func(_ []byte, frame wire.Frame) {
		if failure == nil && frame.NeedsSetting {
			failure = errors.New(frame.Text)
		}
		if failure == nil {
			failure = out.Encode(describeFrame(frame))
		}
	})
	input, buffer := inputOf(cmd), make([]byte, 4096)
	for failure == nil {
		count, err := input.Read(buffer)
		decoder.Feed(buffer[:count])
		if errors.Is(err, io.EOF) {
			decoder.Flush()
			return cmp.Or(failure, lines.Flush())
		}
		// The input may be a live port, so nothing waits for the next read.
		failure = cmp.Or(failure, lines.Flush())
		if err != nil {
			return cmp.Or(failure, fmt.Errorf("read standard input: %w", err))
		}
	}
	return failure
}

func describeFrame(frame wire.Frame) decodedFrame {
	line := decodedFrame{Kind: frame.Kind.String()}
	if frame.Kind == wire.Weight {
		line.Value = new(frame.Value.String())
	}
	if frame.Kind == wire.Read {
		line.Code = frame.Text
	}
	if frame.Stability != message.StabilityUnknown {
		line.Stable = new(frame.Stability == message.Stable)
	}
	if frame.Kind != wire.Weight && frame.Kind != wire.Ack {
		return line
	}
	if frame.Unit != "" {
		line.Unit = &frame.Unit
	}
	if frame.Mode != "" {
		line.Mode = new(string(frame.Mode))
	}
	if frame.HasTare {
		line.Tare = new(frame.Tare.String())
	}
	return line
}
