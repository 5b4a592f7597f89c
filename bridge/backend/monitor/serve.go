package monitor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/util/exposition"
)

// Serve runs the monitor and serves /metrics and /healthz until ctx ends. Each of more adds metrics of its own.
func (m *Monitor) Serve(ctx context.Context, address string, more ...func(*exposition.Writer)) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("serve metrics: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(out http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(out, "ok\n") })
	routes.HandleFunc("GET /metrics", func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", exposition.ContentType)
		scrape := exposition.New(out, prefix)
		m.writeMetrics(scrape)
		for _, write := range more {
			write(scrape)
		}
		_ = scrape.Flush() // It fails only if the scraper has gone.
	})
	const patience = 30 * time.Second
	server := &http.Server{Handler: routes, ReadTimeout: patience, WriteTimeout: patience}
	m.log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return errors.Join(m.Run(ctx), server.Close()) })
	both.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return both.Wait()
}
