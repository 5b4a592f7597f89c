package source

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// outlet carries a command to an MQTT device. It returns mqtt.ErrNotSent if that went nowhere.
type outlet interface {
	SendCommand(ctx context.Context, device string, payload []byte) error
}

// deviceCommand is what an MQTT device receives.
type deviceCommand struct {
	ID         string          `json:"id"`
	Type       message.Type    `json:"type"`
	Data       json.RawMessage `json:"data"`
	ExpiryTime message.Time    `json:"expirytime"`
}

// sendOverMQTT is Source.Command for both MQTT sources.
func sendOverMQTT(ctx context.Context, via outlet, device string, command message.Command) (result *message.CommandResult, sent bool) {
	payload, err := json.Marshal(forDevice(command))
	if err != nil {
		return new(message.Rejected("its data is not JSON")), true
	}
	return nil, !errors.Is(via.SendCommand(ctx, device, payload), mqtt.ErrNotSent)
}

func forDevice(command message.Command) deviceCommand {
	if command.ExpiryTime == 0 {
		command.ExpiryTime = command.Time.Add(message.DefaultCommandLife)
	}
	if len(command.Data) == 0 {
		command.Data = json.RawMessage("{}")
	}
	return deviceCommand{ID: command.ID, Type: command.Type, Data: command.Data, ExpiryTime: command.ExpiryTime}
}
