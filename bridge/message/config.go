package message

import (
	"crypto/sha256"
	"encoding/hex"
)

// ExchangeConfig carries pushed settings to the gateways that take them. It is a durable topic
// exchange, and the right to write to it is the right to push.
const ExchangeConfig = "weighbridge.config"

// The types of pushing. The subject of all is GatewaySubject.
const (
	// TypeConfigPush goes to a gateway, on ExchangeConfig.
	TypeConfigPush Type = "CONFIG_PUSH"
	// TypeConfigPushed is the pusher's record of that, among the gateway's events.
	TypeConfigPushed Type = "CONFIG_PUSHED"
	// TypeConfigResult is the gateway's answer.
	TypeConfigResult Type = "CONFIG_RESULT"
)

// MaxPushBytes is the most text that one push may have.
const MaxPushBytes = 256 << 10

// ConfigAction is what a push asks for.
type ConfigAction string

const (
	// ConfigSet replaces all that was pushed before.
	ConfigSet ConfigAction = "set"
	// ConfigRollback undoes the newest push.
	ConfigRollback ConfigAction = "rollback"
	// ConfigClear leaves the gateway with its own file.
	ConfigClear ConfigAction = "clear"
)

// ConfigPushed says that RabbitMQ holds a push for a gateway, which may be offline. Of a gateway's
// pushes, the intended one has the latest Version that does not lie in the future.
type ConfigPushed struct {
	// Version is the time of the push, by the pusher's clock.
	Version Time         `json:"version"`
	Action  ConfigAction `json:"action"`
	// Name is the pushed file's, and Digest the DigestOf its text. Only ConfigSet has them.
	Name   string `json:"name,omitempty"`
	Digest string `json:"digest,omitempty"`
	// By is the RabbitMQ user, as the pusher states it.
	By string `json:"by,omitempty"`
}

// ConfigPush asks a gateway to change its pushed settings.
type ConfigPush struct {
	ConfigPushed
	// Settings is YAML.
	Settings string `json:"settings,omitempty"`
	// DryRun asks only what would happen.
	DryRun bool `json:"dryrun,omitempty"`
}

// DigestOf is a short name for pushed text: the start of its SHA-256.
func DigestOf(settings string) string {
	sum := sha256.Sum256([]byte(settings))
	return hex.EncodeToString(sum[:6])
}

// ConfigStatus is how a push ended.
type ConfigStatus string

const (
	// ConfigApplied means that it is in effect, and on disk.
	ConfigApplied ConfigStatus = "applied"
	// ConfigFits means that a dry run found nothing against it.
	ConfigFits ConfigStatus = "fits"
	// ConfigRefused means that nothing of it is in effect.
	ConfigRefused ConfigStatus = "refused"
	// ConfigSuperseded means that the gateway has had a newer push.
	ConfigSuperseded ConfigStatus = "superseded"
)

// ConfigResult is a gateway's answer to a push. Except for a dry run, it is also an event.
type ConfigResult struct {
	// Version is that of the push.
	Version Time         `json:"version"`
	Status  ConfigStatus `json:"status"`
	Reason  string       `json:"reason,omitempty"`
	// Changes names what differs from before, such as "profile silo".
	Changes []string `json:"changes,omitempty"`
	// Config is the gateway's state afterwards.
	Config ConfigState `json:"config"`
}

// ConfigState is what a gateway that takes pushes has made of them.
type ConfigState struct {
	// Version is the latest that it has answered, or 0. One that lies in the future counts only until the next push.
	Version Time `json:"version,omitzero"`
	// Fault says why the push that it answered last is not in effect: it was refused, or no longer fits
	// the gateway's file.
	Fault string `json:"fault,omitempty"`
	// Name and Digest are those of the pushed settings in effect. Without them, the file alone is.
	Name   string `json:"name,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// ConfigStanding says whether a gateway's config is the intended one.
type ConfigStanding string

const (
	// StandingLocal means that nothing was ever pushed to it.
	StandingLocal ConfigStanding = "local"
	// StandingIntended means that the newest push is in effect.
	StandingIntended ConfigStanding = "intended"
	// StandingPending means that it has not answered the newest push, or has since lost it.
	StandingPending ConfigStanding = "pending"
	// StandingRefused means that the state's Fault keeps the newest push from being in effect.
	StandingRefused ConfigStanding = "refused"
)

// StandingOf compares what a gateway last reported with the Version of its intended ConfigPushed.
// reported is nil for a gateway that takes no pushes or was never heard, and intended is 0 if there
// is no such event.
func StandingOf(reported *ConfigState, intended Time) ConfigStanding {
	if reported == nil {
		reported = &ConfigState{}
	}
	switch {
	case reported.Version < intended:
		return StandingPending
	case reported.Fault != "":
		return StandingRefused
	case reported.Version == 0:
		return StandingLocal
	default:
		return StandingIntended
	}
}

// Type implements Data.
func (ConfigPush) Type() Type { return TypeConfigPush }

// Type implements Data.
func (ConfigPushed) Type() Type { return TypeConfigPushed }

// Type implements Data.
func (ConfigResult) Type() Type { return TypeConfigResult }
