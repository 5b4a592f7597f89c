package web

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/exposition"
	"github.com/weighbridge-io/weighbridge/edge/status"
)

//go:embed page
var page embed.FS

// contentTypes is fixed here, so that the system's table of types is never loaded.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

func (s *Server) routes() http.Handler {
	anyone := func(visitor) bool { return true }
	readers := func(who visitor) bool { return who.CanRead }
	operators := func(who visitor) bool { return who.CanOperate }

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.only(anyone, serveIndex))
	mux.HandleFunc("GET /page/{file}", func(out http.ResponseWriter, request *http.Request) {
		serveFile(out, request.PathValue("file"), http.StatusOK)
	})
	mux.Handle("GET /api/session", s.only(anyone, func(out http.ResponseWriter, _ *http.Request, who visitor) { writeJSON(out, who) }))
	mux.HandleFunc("POST /api/session", s.signIn)
	mux.HandleFunc("DELETE /api/session", func(out http.ResponseWriter, request *http.Request) {
		s.logins.signOut(request.Header.Get("Authorization"))
		out.WriteHeader(http.StatusNoContent)
	})
	mux.Handle("GET /api/status", s.only(readers, s.report))
	mux.Handle("GET /api/watch", s.only(readers, s.watch))
	mux.Handle("POST /api/commands", s.only(operators, s.command))
	mux.Handle("GET /metrics", s.forMonitors(s.metrics))
	mux.Handle("GET /healthz", s.forMonitors(check(s.board.Healthy, "stuck: no commit has ended for minutes")))
	mux.Handle("GET /readyz", s.forMonitors(check(s.board.Ready, "not ready: samples cannot be stored; see `weighbridge status`")))
	return s.guard(mux)
}

// serveIndex gives the page to all: it holds no data, and shows the form to sign in with.
func serveIndex(out http.ResponseWriter, _ *http.Request, who visitor) {
	code := http.StatusOK
	if !who.CanRead {
		out.Header().Set("WWW-Authenticate", "Bearer")
		code = http.StatusUnauthorized
	}
	serveFile(out, "index.html", code)
}

func serveFile(out http.ResponseWriter, name string, code int) {
	content, err := page.ReadFile("page/" + name)
	if err != nil {
		http.Error(out, "There is no such file.", http.StatusNotFound)
		return
	}
	out.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	out.WriteHeader(code)
	_, _ = out.Write(content)
}

func check(passes func() bool, failure string) http.HandlerFunc {
	return func(out http.ResponseWriter, _ *http.Request) {
		if !passes() {
			http.Error(out, failure, http.StatusServiceUnavailable)
			return
		}
		out.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(out, "ok\n")
	}
}

// inTurn runs work that copies every device's state, unless the client leaves while it waits.
func (s *Server) inTurn(request *http.Request, work func()) {
	select {
	case s.reports <- struct{}{}:
		defer func() { <-s.reports }()
		work()
	case <-request.Context().Done():
	}
}

func (s *Server) metrics(out http.ResponseWriter, request *http.Request) {
	out.Header().Set("Content-Type", exposition.ContentType)
	s.inTurn(request, func() { _ = s.board.WriteMetrics(out) }) // It fails only if the scraper has gone.
}

func (s *Server) report(out http.ResponseWriter, request *http.Request, who visitor) {
	const defaultDevices, events = 100, 20
	values := request.URL.Query()
	query := status.Query{Find: values.Get("find"), Devices: defaultDevices, Events: events}
	if count, err := strconv.Atoi(values.Get("devices")); err == nil {
		query.Devices = count
	}
	s.inTurn(request, func() {
		writeJSON(out, struct {
			*status.Report
			Visitor visitor `json:"visitor"`
		}{s.board.Report(query), who})
	})
}

func (s *Server) watch(out http.ResponseWriter, request *http.Request, _ visitor) {
	const frames = 12
	values := request.URL.Query()
	after, _ := strconv.ParseUint(values.Get("after"), 10, 64)
	switch trace, err := s.board.Watch(status.Look{Device: values.Get("device"), Channel: values.Get("channel"), After: after, Frames: frames}); {
	case errors.Is(err, status.ErrUnknownDevice):
		http.Error(out, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(out, err.Error(), http.StatusTooManyRequests)
	default:
		writeJSON(out, trace)
	}
}

func (s *Server) command(out http.ResponseWriter, request *http.Request, who visitor) {
	var instruction status.Instruction
	if !readJSON(out, request, &instruction) {
		return
	}
	instruction.Life = message.DefaultCommandLife
	waiting := http.NewResponseController(out)
	deadline := time.Now().Add(instruction.Life + status.AnswerTime + writeTime)
	_, _ = waiting.SetWriteDeadline(deadline), waiting.SetReadDeadline(deadline)
	result, err := s.board.Send(request.Context(), instruction)
	if err != nil {
		http.Error(out, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	s.log.Info("command from the status page", "user", who.User, "device", instruction.Device,
		"command", instruction.Words[0], "id", result.Command, "status", result.Status)
	writeJSON(out, struct {
		message.CommandResult
		Text string `json:"text"`
	}{result, result.String()})
}

func (s *Server) signIn(out http.ResponseWriter, request *http.Request) {
	var login struct {
		User     string `json:"user"`
		Password string `json:"password"`
	}
	if !readJSON(out, request, &login) {
		return
	}
	authorization, err := s.logins.signIn(peerOf(request), s.access().Users, login.User, login.Password)
	if authorization == "" {
		refuseLogin(out, err)
		return
	}
	writeJSON(out, map[string]string{"authorization": authorization})
}

// readJSON insists on the content type, which no form on another site can send.
func readJSON[T any](out http.ResponseWriter, request *http.Request, into *T) bool {
	if kind, _, _ := mime.ParseMediaType(request.Header.Get("Content-Type")); kind != "application/json" {
		http.Error(out, "The body must be application/json.", http.StatusUnsupportedMediaType)
		return false
	}
	body, err := io.ReadAll(request.Body)
	if err != nil || json.Unmarshal(body, into) != nil {
		http.Error(out, fmt.Sprintf("The body must be a JSON object with the documented fields, of %d bytes at most.", maxBodyBytes), http.StatusBadRequest)
		return false
	}
	return true
}

func writeJSON[T any](out http.ResponseWriter, value T) {
	out.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(out).Encode(value) // It fails only if the client has gone.
}
