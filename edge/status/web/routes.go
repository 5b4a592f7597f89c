// Package web is the gateway's page and its API, with the metrics and the health checks.
package web

import (
	"embed"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/exposition"
	"github.com/weighbridge-io/weighbridge/bridge/util/website"
	"github.com/weighbridge-io/weighbridge/edge/status"
)

// maxReports bounds the requests that each hold a copy of every device's state.
const maxReports = 4

//go:embed page
var files embed.FS

// Site shows the board. The control socket serves its routes too, to a visitor with no name.
func Site(board *status.Board, log *slog.Logger) website.Site {
	a := &api{board: board, log: log, reports: make(chan struct{}, maxReports)}
	return website.Site{Files: files, Routes: []website.Route{
		{Pattern: "GET /api/status", Needs: website.Read, Handle: a.report},
		{Pattern: "GET /api/watch", Needs: website.Read, Handle: a.watch},
		{Pattern: "POST /api/commands", Needs: website.Operate, Handle: a.command},
		{Pattern: "GET /metrics", Needs: website.Monitor, Handle: a.metrics},
		check("GET /healthz", board.Healthy, "stuck: no commit has ended for minutes"),
		check("GET /readyz", board.Ready, "not ready: samples cannot be stored; see `weighbridge status`"),
	}}
}

type api struct {
	board   *status.Board
	log     *slog.Logger
	reports chan struct{}
}

func check(pattern string, passes func() bool, failure string) website.Route {
	return website.Route{Pattern: pattern, Needs: website.Monitor, Handle: func(out http.ResponseWriter, _ *http.Request, _ website.Visitor) {
		if !passes() {
			http.Error(out, failure, http.StatusServiceUnavailable)
			return
		}
		out.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(out, "ok\n")
	}}
}

// inTurn runs work that copies every device's state, unless the client leaves while it waits.
func (a *api) inTurn(request *http.Request, work func()) {
	select {
	case a.reports <- struct{}{}:
		defer func() { <-a.reports }()
		work()
	case <-request.Context().Done():
	}
}

func (a *api) metrics(out http.ResponseWriter, request *http.Request, _ website.Visitor) {
	out.Header().Set("Content-Type", exposition.ContentType)
	a.inTurn(request, func() { _ = a.board.WriteMetrics(out) }) // It fails only if the scraper has gone.
}

func countIn(values url.Values, name string, usual int) int {
	if count, err := strconv.Atoi(values.Get(name)); err == nil {
		return count
	}
	return usual
}

func (a *api) report(out http.ResponseWriter, request *http.Request, who website.Visitor) {
	values := request.URL.Query()
	query := status.Query{Find: values.Get("find"), Devices: countIn(values, "devices", 100), Events: countIn(values, "events", 20)}
	a.inTurn(request, func() {
		website.WriteJSON(out, struct {
			*status.Report
			Visitor website.Visitor `json:"visitor,omitzero"`
		}{a.board.Report(query), who})
	})
}

func (a *api) watch(out http.ResponseWriter, request *http.Request, _ website.Visitor) {
	values := request.URL.Query()
	look := status.Look{Device: values.Get("device"), Channel: values.Get("channel"), Frames: countIn(values, "frames", 12)}
	look.After, _ = strconv.ParseUint(values.Get("after"), 10, 64)
	trace, err := a.board.Watch(look)
	switch {
	case errors.Is(err, status.ErrUnknownDevice):
		http.Error(out, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(out, err.Error(), http.StatusTooManyRequests)
	default:
		website.WriteJSON(out, trace)
	}
}

func (a *api) command(out http.ResponseWriter, request *http.Request, who website.Visitor) {
	var instruction status.Instruction
	if !website.ReadJSON(out, request, &instruction) {
		return
	}
	// Only the socket's owner may hold a connection for longer.
	if who.User != "" {
		instruction.Life = message.DefaultCommandLife
		deadline := time.Now().Add(instruction.Life + 2*status.AnswerTime)
		connection := http.NewResponseController(out)
		_ = connection.SetWriteDeadline(deadline)
		_ = connection.SetReadDeadline(deadline)
	}
	result, err := a.board.Send(request.Context(), instruction)
	if err != nil {
		http.Error(out, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	if who.User != "" {
		a.log.Info("command from the status page", "user", who.User, "device", instruction.Device,
			"command", instruction.Words[0], "id", result.Command, "status", result.Status)
	}
	website.WriteJSON(out, struct {
		message.CommandResult
		Text    string `json:"text"`
		Details string `json:"details,omitempty"`
	}{result, result.String(), status.Details(&result)})
}
