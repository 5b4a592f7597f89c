package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

// drainTimeout is how long devices wait for their last acknowledgements after Ctrl-C.
const drainTimeout = 5 * time.Second

func newMQTTCommand() *cobra.Command {
	var (
		config    mqttsim.Config
		kind      string
		useTLS    bool
		clientTLS settings.ClientTLS
	)
	kinds := slices.Sorted(maps.Keys(physics.Kinds))
	cmd := &cobra.Command{
		Use:   "mqtt",
		Short: "Play scales and sensors over MQTT, then print the truth as JSON",
		Long: `Play scales and sensors over MQTT, then print the truth as JSON.

In --username, --topic and the password, {id} stands for the device's id.
The password comes from the environment variable MQTT_PASSWORD.`,
		Example: `  firmware-sim mqtt --scales 20 --sensors 5
  firmware-sim mqtt --scales 200 --duration 30s > truth.json
  firmware-sim mqtt --kind truck --duration 1h --fast --mqtt-version 5`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Model = physics.Kinds[kind]; config.Model == nil {
				return fmt.Errorf("kind: %q is not one of %v", kind, kinds)
			}
			if useTLS || clientTLS != (settings.ClientTLS{}) {
				if config.TLS, err = clientTLS.Build(); err != nil {
					return err
				}
			}
			config.Password = os.Getenv("MQTT_PASSWORD")
			return playMQTT(cmd, config)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.Addr, "addr", "127.0.0.1:1883", "the broker's host:port")
	flags.IntVar(&config.Scales, "scales", 1, "number of scales")
	flags.IntVar(&config.Sensors, "sensors", 0, "number of sensors")
	flags.StringVar(&kind, "kind", "platform", fmt.Sprintf("kind of scale: one of %v", kinds))
	flags.StringVar(&config.Prefix, "prefix", "", "text before each device's id")
	flags.Uint64Var(&config.Seed, "seed", 0, "the same seed gives the same readings")
	flags.Float64Var(&config.Rate, "rate", 100, "samples a second for each device")
	flags.StringVar((*string)(&config.Shape), "shape", "plain", "payload: plain, wide, vendor, forward or cbor")
	flags.StringVar(&config.Topic, "topic", "", "topic of the samples (default: the shape's own)")
	flags.DurationVar(&config.Duration, "duration", 0, "how much time to play (default: until Ctrl-C)")
	flags.BoolVar(&config.Fast, "fast", false, "send as quickly as the broker acknowledges")
	flags.TimeVar(&config.Start, "start", time.Time{}, []string{time.RFC3339Nano}, "time of the first sample, in RFC 3339")
	flags.DurationVar(&config.Window, "window", time.Minute, "length of the truth's windows")
	flags.StringVar((*string)(&config.Version), "mqtt-version", "3.1.1", "3.1.1, 5 or mixed")
	flags.StringVar((*string)(&config.QoS), "qos", "1", "0, 1 or 2")
	flags.IntVar(&config.InFlight, "in-flight", 32, "unacknowledged messages for each device")
	flags.DurationVar(&config.KeepAlive, "keep-alive", 30*time.Second, "MQTT keep-alive")
	flags.StringVar(&config.Username, "username", "", "user to log in as")
	flags.BoolVar(&config.WebSocket, "websocket", false, "connect over WebSocket, on the path /mqtt")
	flags.BoolVar(&useTLS, "tls", false, "use TLS; any of the next three turns it on too")
	flags.StringVar((*string)(&clientTLS.CAFile), "ca-file", "", "authority that signed the broker's certificate")
	flags.StringVar((*string)(&clientTLS.CertFile), "cert-file", "", "client certificate")
	flags.StringVar((*string)(&clientTLS.KeyFile), "key-file", "", "its key")
	return cmd
}

func playMQTT(cmd *cobra.Command, config mqttsim.Config) error {
	plant, err := mqttsim.New(config)
	if err != nil {
		return err
	}
	ctx, unplug := context.WithCancel(context.WithoutCancel(cmd.Context()))
	defer unplug()
	ended := make(chan error, 1)
	go func() { ended <- plant.Run(ctx) }()

	ticker := time.NewTicker(2 * time.Second)
	defer ticker.Stop()
	interrupted := cmd.Context().Done()
	var reported string
	for {
		select {
		case <-interrupted:
			interrupted = nil
			plant.Finish()
			time.AfterFunc(drainTimeout, unplug)
		case <-ticker.C:
			if fault := plant.Progress().LastError; fault != reported {
				reported = fault
				fmt.Fprintln(cmd.ErrOrStderr(), fault)
			}
		case err := <-ended:
			if err != nil {
				err = fmt.Errorf("stopped before all was acknowledged: %w", err)
			}
			return errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
				Progress mqttsim.Progress `json:"progress"`
				Devices  truth.Plant      `json:"devices"`
			}{plant.Progress(), plant.Truth()}))
		}
	}
}
