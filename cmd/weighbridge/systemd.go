package main

import (
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
)

// feedsPerTimeout leaves room for a feed to be late on a busy gateway.
const feedsPerTimeout = 4

// supervisor is systemd, if that started the agent. Otherwise it does nothing.
type supervisor struct {
	problems *logonce.Log
	healthy  func() bool
	// feedDue is nil without a watchdog.
	feedDue <-chan time.Time
}

func newSupervisor(healthy func() bool, log *slog.Logger) *supervisor {
	s := &supervisor{problems: logonce.New(log), healthy: healthy}
	if timeout, err := daemon.SdWatchdogEnabled(false); err != nil {
		log.Warn("systemd's watchdog cannot be fed", "error", err)
	} else {
		s.feedDue = time.Tick(timeout / feedsPerTimeout)
	}
	return s
}

func (s *supervisor) tell(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		s.problems.Fail("notify", "systemd cannot be notified", err)
	} else {
		s.problems.Clear("notify", "systemd is notified again")
	}
}

// feed starves the watchdog while the agent is stuck, so that systemd restarts it.
func (s *supervisor) feed() {
	if s.healthy() {
		s.tell(daemon.SdNotifyWatchdog)
	}
}
