package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const pushRecordFormat = 1

// ProblemPushUnfit is the code of the problem that Pushed.Unfit makes.
const ProblemPushUnfit = "push_unfit"

// Push is the gateway's consent to settings from the centre. It cannot itself be pushed.
type Push struct {
	Accept bool `yaml:"accept"`
	// AllowCommands lets a pushed route say what commands publish, and where.
	AllowCommands bool `yaml:"allow_commands"`
}

// PushedText is one version of the pushed settings. Its zero value stands for the file alone.
type PushedText struct {
	Name string `json:"name,omitempty"`
	YAML string `json:"yaml,omitempty"`
}

// PushRecord is all that a gateway keeps of pushes. It is one file, so that it changes in one step.
type PushRecord struct {
	Format int `json:"format"`
	// Newest is the push that was answered last, and Refusal the reason if it was refused.
	Newest  message.ConfigPushed `json:"newest"`
	Refusal string               `json:"refusal,omitempty"`
	// Ahead is the latest version that was answered, if that is later than Newest's: its pusher's clock was ahead.
	Ahead   message.Time `json:"ahead,omitzero"`
	Current PushedText   `json:"current"`
	// Previous is nil if there is no version to go back to.
	Previous *PushedText `json:"previous,omitempty"`
}

// Answering gives the record once a push is answered. refusal is empty if it was applied.
func (r PushRecord) Answering(push message.ConfigPushed, refusal string) PushRecord {
	r.Ahead = max(r.Ahead, r.Newest.Version)
	if r.Ahead <= push.Version {
		r.Ahead = 0
	}
	r.Newest, r.Refusal = push, refusal
	return r
}

// version counts Ahead only once its time has come, as the backend then does too.
func (r PushRecord) version(now message.Time) message.Time {
	if r.Ahead > now {
		return r.Newest.Version
	}
	return max(r.Ahead, r.Newest.Version)
}

// Pushed is the part of a Config that does not come from its file.
type Pushed struct {
	Record PushRecord
	// Unfit says why the stored settings are not in effect. The file alone then is.
	Unfit string
	// file is the config without them. It is nil if they changed nothing.
	file *Config
}

// PushRecordPath is where the PushRecord is stored.
func (c *Config) PushRecordPath() string { return filepath.Join(string(c.DataDir), "pushed.json") }

// WithPushed returns the config that the file and the record's current settings make together.
func (c *Config) WithPushed(record PushRecord) (*Config, error) {
	file := cmp.Or(c.Pushed.file, c)
	merged, err := overlaid(file, record.Current)
	if err != nil {
		return nil, err
	}
	merged.Pushed = Pushed{Record: record, file: file}
	return merged, nil
}

// withStoredPush cannot fail, so that nothing that was pushed keeps the agent from starting.
func (c *Config) withStoredPush() *Config {
	record, err := readPushRecord(c.PushRecordPath())
	if err != nil {
		c.Pushed.Unfit = err.Error()
		return c
	}
	merged, err := c.WithPushed(record)
	if err != nil {
		c.Pushed = Pushed{Record: record, Unfit: Brief(err)}
		return c
	}
	return merged
}

func readPushRecord(path string) (PushRecord, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return PushRecord{}, nil
	}
	if err != nil {
		return PushRecord{}, err
	}
	var record PushRecord
	if err := json.Unmarshal(text, &record); err != nil {
		return PushRecord{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if record.Format != pushRecordFormat {
		return PushRecord{}, fmt.Errorf("%s has format %d, which this version cannot read", path, record.Format)
	}
	return record, nil
}

// StorePushRecord returns once the config's record would outlast a power cut. A cut before that
// leaves the old record or the new, whole.
func (c *Config) StorePushRecord() error {
	record := c.Pushed.Record
	record.Format = pushRecordFormat
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	folder, err := os.Open(string(c.DataDir))
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }()
	if err := renameio.WriteFile(c.PushRecordPath(), text, 0o640, renameio.WithTempDir(folder.Name())); err != nil {
		return err
	}
	return folder.Sync()
}

// PushState is nil for a gateway that takes no pushes.
func (c *Config) PushState() *message.ConfigState {
	if !c.Push.Accept {
		return nil
	}
	record := &c.Pushed.Record
	state := &message.ConfigState{Version: record.version(message.TimeOf(time.Now())), Fault: cmp.Or(record.Refusal, c.Pushed.Unfit)}
	if c.Pushed.Unfit == "" && record.Current.YAML != "" {
		state.Name = record.Current.Name
		state.Digest = message.DigestOf(record.Current.YAML)
	}
	return state
}

// PushProblems says why the config is not the one that was last pushed.
func (c *Config) PushProblems() (problems []message.Problem) {
	if c.Pushed.Unfit != "" {
		problems = append(problems, message.Problem{
			Code:     ProblemPushUnfit,
			Text:     "The pushed settings cannot be used, so the gateway's own file applies alone: " + c.Pushed.Unfit,
			NextStep: "Mend the file and reload, push settings that fit, or drop them with `weighbridge-backend config clear`.",
		})
	}
	if c.Pushed.Record.Refusal != "" {
		problems = append(problems, message.Problem{
			Code:     "push_refused",
			Text:     "The newest push was refused, and changed nothing: " + c.Pushed.Record.Refusal,
			NextStep: "Push settings that fit, or withdraw a refused push with `weighbridge-backend config rollback`.",
		})
	}
	return problems
}

// Brief gives an error as one line that is short enough for every health report.
func Brief(err error) string {
	return fmt.Sprintf("%.1000s", strings.ReplaceAll(err.Error(), "\n", "; "))
}
