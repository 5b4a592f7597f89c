// Package pushed takes settings that are pushed from the centre. Package config says what they may
// hold, lays them over the file, and stores them.
package pushed

import (
	"errors"
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/config"
)

// Prepare checks a config against the running agent and changes nothing. apply cannot fail.
type Prepare func(next *config.Config) (apply func(), err error)

// Take applies a push whole or not at all, and returns the config that is in effect afterwards.
// The push is on disk before it takes effect. The same push again gets the same answer.
func Take(running *config.Config, push message.ConfigPush, prepare Prepare) (*config.Config, message.ConfigResult) {
	after, result := take(running, push, prepare)
	result.Version = push.Version
	result.Config = *after.PushState()
	return after, result
}

func take(running *config.Config, push message.ConfigPush, prepare Prepare) (*config.Config, message.ConfigResult) {
	latest := running.PushState().Version
	// A version from a clock that was ahead holds back no other.
	believable := latest <= message.TimeOf(time.Now())
	switch {
	case push.ConfigPushed == running.Pushed.Record.Newest && !push.DryRun:
		return running, repeated(running)
	case push.Version <= latest && believable:
		reason := fmt.Sprintf("the gateway has had the later push of %s; if this one is newer, set the pusher's clock", latest)
		return running, message.ConfigResult{Status: message.ConfigSuperseded, Reason: reason}
	}
	next, remark, err := configAfter(running, push)
	if err != nil {
		return refuse(running, push, err)
	}
	apply, err := prepare(next)
	if err != nil {
		return refuse(running, push, err)
	}
	result := message.ConfigResult{Status: message.ConfigFits, Reason: remark, Changes: running.Changes(next)}
	if push.DryRun {
		return running, result
	}
	if err := next.StorePushRecord(); err != nil {
		return refuse(running, push, fmt.Errorf("it cannot be stored: %w", err))
	}
	apply()
	result.Status = message.ConfigApplied
	return next, result
}

func repeated(running *config.Config) message.ConfigResult {
	if fault := running.PushState().Fault; fault != "" {
		return message.ConfigResult{Status: message.ConfigRefused, Reason: fault}
	}
	return message.ConfigResult{Status: message.ConfigApplied}
}

// configAfter changes nothing. remark explains a rollback that has nothing to undo.
func configAfter(running *config.Config, push message.ConfigPush) (next *config.Config, remark string, err error) {
	before := running.Pushed.Record
	record := before.Answering(push.ConfigPushed, "")
	switch push.Action {
	case message.ConfigSet, message.ConfigClear:
		record.Current = config.PushedText{Name: push.Name, YAML: push.Settings}
		// Pushing a file again, for the gateways that missed it, must not cost the others their way back.
		if record.Current.YAML != before.Current.YAML {
			record.Previous = &before.Current
		}
	case message.ConfigRollback:
		// A rollback goes to the same gateways as the push that it undoes, and some of them refused that.
		switch {
		case before.Refusal != "" && before.Newest.Action != message.ConfigRollback:
			remark = "the push to undo was refused here"
		case before.Previous != nil:
			record.Current, record.Previous = *before.Previous, nil
		case before.Current.YAML == "":
			remark = "no pushed settings are in effect here"
		default:
			return nil, "", errors.New("it has gone back once already, and keeps no older version")
		}
	default:
		return nil, "", fmt.Errorf("this version of the agent does not know the action %q", push.Action)
	}
	next, err = running.WithPushed(record)
	return next, remark, err
}

// refuse keeps the settings, and records the push so that no older one is applied after it.
func refuse(running *config.Config, push message.ConfigPush, cause error) (*config.Config, message.ConfigResult) {
	result := message.ConfigResult{Status: message.ConfigRefused, Reason: config.Brief(cause)}
	if push.DryRun {
		return running, result
	}
	after := new(*running)
	after.Pushed.Record = running.Pushed.Record.Answering(push.ConfigPushed, result.Reason)
	if err := after.StorePushRecord(); err != nil {
		result.Reason += "; a restart will forget this refusal"
	}
	return after, result
}
