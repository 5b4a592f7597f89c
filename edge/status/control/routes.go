package control

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"runtime/pprof"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/util/website"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/edge/status/web"
)

const (
	maxBodyBytes = 1 << 20
	// failureTrailer carries the error that ended a list after its answer had begun.
	failureTrailer = "Failure"
)

// Agent is what the requests act on.
type Agent struct {
	Board      *status.Board
	Buffer     *buffer.Buffer
	ConfigPath string
	Reload     func(context.Context) error
}

func (a Agent) handler(log *slog.Logger) http.Handler {
	mux, store := http.NewServeMux(), openStore{a.Buffer}
	for _, route := range web.Site(a.Board, log).Routes {
		mux.HandleFunc(route.Pattern, func(out http.ResponseWriter, request *http.Request) { route.Handle(out, request, website.Visitor{}) })
	}
	mux.HandleFunc("POST /api/reload", func(out http.ResponseWriter, request *http.Request) {
		answer(out, a.ConfigPath, a.Reload(request.Context()))
	})
	mux.HandleFunc("GET /api/buffer", func(out http.ResponseWriter, _ *http.Request) { website.WriteJSON(out, a.Buffer.Stats()) })
	mux.HandleFunc("POST /api/buffer/messages", store.serveMessages)
	mux.HandleFunc("POST /api/buffer/settle", func(out http.ResponseWriter, request *http.Request) {
		var settlement Settlement
		if website.ReadJSON(out, request, &settlement) {
			count, err := store.Settle(request.Context(), settlement)
			answer(out, count, err)
		}
	})
	mux.HandleFunc("GET /api/profile", serveProfile)
	return http.MaxBytesHandler(mux, maxBodyBytes)
}

func answer[T any](out http.ResponseWriter, value T, failure error) {
	if failure != nil {
		http.Error(out, failure.Error(), http.StatusUnprocessableEntity)
		return
	}
	website.WriteJSON(out, value)
}

// serveMessages answers with JSON lines.
func (s openStore) serveMessages(out http.ResponseWriter, request *http.Request) {
	var selection Selection
	if !website.ReadJSON(out, request, &selection) {
		return
	}
	out.Header().Set("Trailer", failureTrailer)
	lines := json.NewEncoder(out)
	if err := s.Each(request.Context(), selection, func(stored *Stored) error { return lines.Encode(stored) }); err != nil {
		out.Header().Set(failureTrailer, err.Error())
	}
}

// serveProfile answers with a CPU profile for `go tool pprof`.
func serveProfile(out http.ResponseWriter, request *http.Request) {
	span, err := time.ParseDuration(request.URL.Query().Get("for"))
	if err != nil {
		err = errors.New("say how long, as in ?for=10s")
	} else {
		err = pprof.StartCPUProfile(out)
	}
	if err != nil {
		http.Error(out, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(span):
	case <-request.Context().Done():
	}
}
