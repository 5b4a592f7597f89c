package edge

import (
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/pushed"
	"github.com/weighbridge-io/weighbridge/edge/status"
)

// newPushReceiver returns nil unless the gateway's file accepts pushes.
func (a *Agent) newPushReceiver(cfg *config.Config) *pushed.Receiver {
	if !cfg.Push.Accept {
		return nil
	}
	a.logPushed(cfg)
	return pushed.NewReceiver(pushed.Options{
		AMQP: cfg.AMQP, Gateway: cfg.Name(), Log: a.options.Log, Pipeline: a.pipeline, SendNow: a.uplink.SendNow, Take: a.takePush,
	})
}

func (a *Agent) takePush(push message.ConfigPush) message.ConfigResult {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	after, result := pushed.Take(a.config.Load(), push, a.prepare)
	a.config.Store(after)
	a.options.Log.Info("a push was answered", "action", push.Action, "name", push.Name, "version", push.Version, "by", push.By,
		"dry_run", push.DryRun, "status", result.Status, "reason", result.Reason)
	return result
}

// pushStatus is safe for concurrent use.
func (a *Agent) pushStatus() (pushes status.Pushes) {
	if a.pushes == nil {
		return pushes
	}
	cfg := a.config.Load()
	return status.Pushes{Config: cfg.PushState(), Ignored: a.pushes.Ignored(), Problems: append(cfg.PushProblems(), a.pushes.Problems()...)}
}

func (a *Agent) logPushed(cfg *config.Config) {
	if cfg.Pushed.Unfit != "" {
		a.options.Log.Error("the pushed settings cannot be used, so the file applies alone", "reason", cfg.Pushed.Unfit)
	}
}
