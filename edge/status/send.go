package status

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/commandwords"
)

// AnswerTime is how long after a command's life its result is waited for.
const AnswerTime = 30 * time.Second

// Instruction is a command as a person on the gateway gives it.
type Instruction struct {
	Device string `json:"device"`
	// Words are as for commandwords.Parse.
	Words []string `json:"words"`
	// ID is new if empty. The same one again gets the stored result.
	ID string `json:"id,omitempty"`
	// Life is message.DefaultCommandLife if zero.
	Life time.Duration `json:"life,omitempty"`
}

// Send takes an instruction along the same path as a command from RabbitMQ, and waits for its result.
func (b *Board) Send(ctx context.Context, instruction Instruction) (result message.CommandResult, err error) {
	if len(instruction.Words) == 0 {
		return result, errors.New("there is no command")
	}
	now, life := message.TimeOf(time.Now()), cmp.Or(instruction.Life, message.DefaultCommandLife)
	command := message.Command{ID: cmp.Or(instruction.ID, rand.Text()), Time: now, ExpiryTime: now.Add(life)}
	command.Type, command.Data, err = commandwords.Parse(instruction.Words[0], instruction.Words[1:]...)
	if err != nil {
		return result, err
	}
	body, err := json.Marshal(command)
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, life+AnswerTime)
	defer cancel()
	result, err = b.parts.Runner.Do(ctx, instruction.Device, body)
	if err != nil {
		return result, fmt.Errorf("the command has no result yet, and may still have run: %w", err)
	}
	return result, nil
}
