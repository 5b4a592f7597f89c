// Package web is the fleet's page and its API.
package web

import (
	"context"
	"embed"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/fleet"
	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
	"github.com/weighbridge-io/weighbridge/bridge/util/website"
)

const (
	// maxQueries and maxExports bound memory, and leave the database connections for the Watcher.
	maxQueries = 3
	maxExports = 2
	// queryTime ends before the server would cut the connection, so that the visitor learns why.
	queryTime = 15 * time.Second
)

//go:embed page
var files embed.FS

type api struct {
	watcher  *fleet.Watcher
	database *fleet.Database
	failures *logonce.Log
	// queries and exports each hold a token for every request under way.
	queries, exports chan struct{}
}

// Site shows the fleet and the history, and changes nothing. description is the API's, in OpenAPI.
func Site(watcher *fleet.Watcher, database *fleet.Database, description []byte, log *slog.Logger) website.Site {
	a := &api{
		watcher: watcher, database: database, failures: logonce.New(log),
		queries: make(chan struct{}, maxQueries), exports: make(chan struct{}, maxExports),
	}
	describe := func(out http.ResponseWriter, _ *http.Request, _ website.Visitor) {
		out.Header().Set("Content-Type", "application/yaml")
		_, _ = out.Write(description) // It fails only if the client has gone.
	}
	return website.Site{Files: files, Routes: []website.Route{
		{Pattern: "GET /api/openapi.yaml", Needs: website.Read, Handle: describe},
		{Pattern: "GET /api/overview", Needs: website.Read, Handle: a.overview},
		{Pattern: "GET /api/gateways", Needs: website.Read, Handle: a.gateways},
		{Pattern: "GET /api/weighings.csv", Needs: website.Read, Handle: a.export},
		query(a, "GET /api/weighings", arrivals),
		query(a, "GET /api/weighings/search", search),
		query(a, "GET /api/orders", orders),
		query(a, "GET /api/order", order),
		query(a, "GET /api/tickets", tickets),
		query(a, "GET /api/channels", channels),
		query(a, "GET /api/curve", curve),
	}}
}

func (a *api) overview(out http.ResponseWriter, _ *http.Request, who website.Visitor) {
	website.WriteJSON(out, struct {
		fleet.Overview
		Visitor website.Visitor `json:"visitor"`
	}{a.watcher.Overview(), who})
}

func (a *api) gateways(out http.ResponseWriter, _ *http.Request, _ website.Visitor) {
	website.WriteJSON(out, a.watcher.List())
}

// question asks the history what a request's parameters said.
type question[Answer any] func(context.Context, *history.Store) (Answer, error)

// query makes a route that answers from the history. parse runs first, so that bad parameters cost the database nothing.
func query[Answer any](a *api, pattern string, parse func(*parameters) question[Answer]) website.Route {
	return website.Route{Pattern: pattern, Needs: website.Read, Handle: func(out http.ResponseWriter, request *http.Request, _ website.Visitor) {
		given := parametersOf(request)
		ask := parse(given)
		if err := given.check(); err != nil {
			http.Error(out, err.Error(), http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(request.Context(), queryTime)
		defer cancel()
		var answer Answer
		err := a.inTurn(ctx, a.queries, func(store *history.Store) (err error) {
			answer, err = ask(ctx, store)
			return err
		})
		if err != nil {
			a.fail(ctx, out, err)
			return
		}
		website.WriteJSON(out, answer)
	}}
}

func (a *api) inTurn(ctx context.Context, turns chan struct{}, work func(*history.Store) error) error {
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	store, err := a.database.Open(ctx)
	if err != nil {
		return err
	}
	if err := work(store); err != nil {
		return err
	}
	a.failures.Clear("query", "the history answers again")
	return nil
}

// fail leaves a database's own error to the log, as it may name the host and the user.
func (a *api) fail(ctx context.Context, out http.ResponseWriter, err error) {
	_, refused := errors.AsType[history.Refusal](err)
	switch {
	case errors.Is(err, history.ErrForeignCursor):
		http.Error(out, err.Error(), http.StatusGone)
	case refused:
		http.Error(out, err.Error(), http.StatusBadRequest)
	case ctx.Err() != nil:
		http.Error(out, "The history took too long. Narrow the span or the devices, or try again.", http.StatusServiceUnavailable)
	default:
		a.failures.Fail("query", "the history does not answer a query", err)
		http.Error(out, "The history cannot be read. The server's log has the cause.", http.StatusServiceUnavailable)
	}
}
