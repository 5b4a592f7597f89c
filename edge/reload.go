package edge

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/source"
)

// Reload reads the config file again and applies it whole, or not at all.
func (a *Agent) Reload(ctx context.Context) error {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	err := a.reload(ctx)
	if err != nil {
		a.options.Log.Error("the new config was refused; the old one stays", "error", err)
	} else {
		a.options.Log.Info("config reloaded", "file", a.options.ConfigPath)
	}
	return err
}

func (a *Agent) reload(ctx context.Context) error {
	next, err := config.Load(a.options.ConfigPath)
	if err != nil {
		return err
	}
	if keys := needRestart(a.config.Load(), next); len(keys) > 0 {
		return fmt.Errorf("a change of %s needs a restart: systemctl restart weighbridge", strings.Join(keys, ", "))
	}
	if err := next.CheckLoop(ctx); err != nil {
		return err
	}
	apply, err := a.prepare(next)
	if err != nil {
		return err
	}
	apply()
	a.config.Store(next)
	a.logPushed(next)
	return nil
}

// prepare checks a config and changes nothing. apply then cannot fail.
func (a *Agent) prepare(next *config.Config) (apply func(), err error) {
	plan, err := next.Plan()
	if err != nil {
		return nil, err
	}
	applyToSources, err := a.sources.Prepare(next)
	if err != nil {
		return nil, err
	}
	return func() {
		// The plan comes first, so that a new scale's first frame finds its settings.
		a.pipeline.Apply(plan)
		applyToSources()
	}, nil
}

// needRestart names the changed settings that a running agent cannot take on.
func needRestart(old, next *config.Config) (keys []string) {
	for _, setting := range []struct {
		key  string
		same bool
	}{
		{"site or gateway", old.Name() == next.Name()},
		{"data_dir", old.DataDir == next.DataDir},
		{"amqp", reflect.DeepEqual(old.AMQP, next.AMQP)},
		{"http.listen", old.HTTP.Listen == next.HTTP.Listen},
		{"buffer", reflect.DeepEqual(old.Buffer, next.Buffer)},
		{"log", old.Log == next.Log},
		{"push.accept", old.Push.Accept == next.Push.Accept},
	} {
		if !setting.same {
			keys = append(keys, setting.key)
		}
	}
	return append(keys, source.NeedRestart(old, next)...)
}
