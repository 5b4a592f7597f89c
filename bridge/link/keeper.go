package link

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
)

// Status is a snapshot of a kept connection.
type Status struct {
	Connected bool `json:"connected"`
	// URL is the node in use, or last used, without its password.
	URL      string            `json:"url"`
	Connects uint64            `json:"connects"`
	Problems []message.Problem `json:"problems"`
}

// Keeper keeps one connection open.
type Keeper struct {
	config Config
	name   string
	log    *slog.Logger
	once   *logonce.Log
	worked atomic.Bool
	hurry  chan struct{}

	mu     sync.Mutex
	status Status
}

// NewKeeper starts nothing. The name shows in the log and in RabbitMQ's list of connections.
func NewKeeper(config Config, name string, log *slog.Logger) *Keeper {
	log = log.With("connection", name)
	k := &Keeper{config: config, name: name, log: log, once: logonce.New(log), hurry: make(chan struct{}, 1)}
	if len(config.URLs) > 0 {
		k.status.URL = config.URLs[0].String()
	}
	return k
}

// Status is safe for concurrent use. Its Problems must not be changed.
func (k *Keeper) Status() Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.status
}

// Worked tells the Keeper that the present connection got real work done, so that its loss is
// followed by the shortest pause however briefly it lasted.
func (k *Keeper) Worked() { k.worked.Store(true) }

// Hurry cuts the present or next pause short, for a caller who knows that the broker is back.
func (k *Keeper) Hurry() {
	select {
	case k.hurry <- struct{}{}:
	default:
	}
}

// Run calls use with one connection after another, until ctx ends, and then returns nil. use must
// return once ctx or the connection is done; Run closes the connection afterwards. After a loss the
// next URL is tried first.
func (k *Keeper) Run(ctx context.Context, use func(context.Context, *Conn) error) error {
	var backoff Backoff
	for next := 0; ; {
		conn, at, err := dialFrom(ctx, k.config, k.name, next)
		if err == nil {
			next = at + 1
			began := time.Now()
			err = k.serve(ctx, conn, use)
			backoff.Lasted(time.Since(began))
			worked := k.worked.Swap(false)
			if worked {
				backoff.Reset()
			}
		}
		k.disconnected(ctx, err)
		select {
		case <-time.After(backoff.Next()):
		case <-k.hurry:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil
		}
	}
}

func (k *Keeper) serve(ctx context.Context, conn *Conn, use func(context.Context, *Conn) error) error {
	k.mu.Lock()
	k.status = Status{Connected: true, URL: conn.URL.String(), Connects: k.status.Connects + 1}
	first := k.status.Connects == 1
	k.mu.Unlock()
	k.once.Clear("link", "RabbitMQ is in reach")
	if first {
		k.log.Info("connected to RabbitMQ", "url", conn.URL)
	}
	err := use(ctx, conn)
	err = cmp.Or(conn.Err(), err, ErrClosed)
	_ = conn.Close() // It is gone either way.
	return err
}

func (k *Keeper) disconnected(ctx context.Context, err error) {
	var problems []message.Problem
	if ctx.Err() == nil {
		problems = append(problems, Explain(err))
		Report(k.once, "link", problems[0])
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.status.Connected, k.status.Problems = false, problems
}
