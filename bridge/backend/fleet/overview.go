package fleet

import (
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/backend/monitor"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Overview is what needs a person, across the fleet.
type Overview struct {
	Time     message.Time `json:"time"`
	Gateways int          `json:"gateways"`
	// Troubled and Unknown count gateways by their state.
	Troubled int `json:"troubled"`
	Unknown  int `json:"unknown"`
	// Problems are the backend's own.
	Problems []message.Problem `json:"problems"`
	// Alarms counts those that stand. Standing names them, up to message.MaxNamedTrouble.
	Alarms   int     `json:"alarms"`
	Standing []Alarm `json:"standing"`
	// DeadLetters is nil while RabbitMQ cannot be asked.
	DeadLetters []DeadLetters `json:"deadletters"`
	// Verification is nil until the first has ended.
	Verification *Verification `json:"verification"`
}

// Alarm stood when its gateway was last heard.
type Alarm struct {
	Site      string       `json:"site"`
	Gateway   string       `json:"gateway"`
	LastHeard message.Time `json:"lastheard"`
	message.DeviceTrouble
}

// DeadLetters counts the messages that wait for a person in one queue.
type DeadLetters struct {
	// Queue is as `dead --queue` takes it.
	Queue    string `json:"queue"`
	Messages int    `json:"messages"`
}

// Overview is the fleet as it is now.
func (w *Watcher) Overview() Overview {
	snapshot := w.snapshot()
	list := w.list(snapshot)
	overview := Overview{Time: list.Time, Gateways: len(list.Gateways), Problems: w.brokerProblems(snapshot), Standing: []Alarm{}}
	for _, gateway := range list.Gateways {
		overview.count(gateway)
	}
	for _, queue := range snapshot.Queues {
		overview.takeQueue(queue)
	}
	var verifyErr error
	overview.Verification, verifyErr = w.holes.result()
	overview.Problems = append(overview.Problems, w.historyProblems(verifyErr)...)
	return overview
}

func (o *Overview) count(gateway Gateway) {
	switch {
	case gateway.State.InTrouble():
		o.Troubled++
	case gateway.State == StateUnknown:
		o.Unknown++
	}
	if gateway.Health == nil {
		return
	}
	o.Alarms += gateway.Health.Alarms
	for _, alarm := range alarmsOf(*gateway.Health) {
		if len(o.Standing) < message.MaxNamedTrouble {
			o.Standing = append(o.Standing, Alarm{gateway.Site, gateway.Gateway, gateway.LastHeard, alarm})
		}
	}
}

func (o *Overview) takeQueue(queue monitor.Queue) {
	switch queue.Kind {
	case monitor.KindDead:
		o.DeadLetters = append(o.DeadLetters, DeadLetters{queue.Group, queue.Messages})
	case monitor.KindInvalid, monitor.KindUnrouted:
		o.DeadLetters = append(o.DeadLetters, DeadLetters{queue.Kind, queue.Messages})
	case monitor.KindWork:
		if queue.Consumers == 0 && queue.Messages > 0 {
			o.Problems = append(o.Problems, message.Problem{
				Code: "no_consumer", Text: fmt.Sprintf("Nothing reads %s, where %d messages wait", queue.Name, queue.Messages),
				NextStep: "Start the consumer of the group " + queue.Group + ".",
			})
		}
	case monitor.KindLink:
		if queue.Consumers == 0 {
			o.Problems = append(o.Problems, message.Problem{
				Code: "site_link_down", Text: "The link to the site " + queue.Site + " is down",
				NextStep: "Check the line and the site's RabbitMQ. Its gateways work on, and their data follows.",
			})
		}
	}
}

func (w *Watcher) brokerProblems(snapshot monitor.Snapshot) []message.Problem {
	switch {
	case !snapshot.Connected:
		return []message.Problem{{
			Code: "broker_down", Text: "This server is not connected to RabbitMQ, so it hears no gateway",
			NextStep: "Check RabbitMQ and `WEIGHBRIDGE_AMQP_URL`. The server's log has the cause.",
		}}
	case snapshot.Refused:
		return []message.Problem{{
			Code: "health_refused", Text: "RabbitMQ does not let this server's user hear the gateways",
			NextStep: "Use the user `monitor`, which `weighbridge-backend topology apply --users` makes.",
		}}
	}
	return []message.Problem{}
}

// historyProblems leaves the errors to the log, as they name the database's host and user.
func (w *Watcher) historyProblems(verifyErr error) []message.Problem {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.loadErr != nil:
		return []message.Problem{{
			Code: "history_unreadable", Text: "The history cannot be read",
			NextStep: "Start `weighbridge-backend history` on the same database. The server's log has the cause.",
		}}
	case w.saveErr != nil:
		return []message.Problem{{
			Code: "history_unwritable", Text: "The gateways' reports cannot be saved, so a restart of this server would forget them",
			NextStep: "Let the server's user write the tables `history_gateways` and `history_marks`. Its log has the cause.",
		}}
	case verifyErr != nil:
		return []message.Problem{{
			Code: "verify_failed", Text: "The history cannot be checked for holes", NextStep: "Run `weighbridge-backend history verify` to see why.",
		}}
	}
	return nil
}
