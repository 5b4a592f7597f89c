package fleet

import (
	"context"
	"sync"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
)

// Database opens the history when it is first there, so that we may start before the process that makes it.
type Database struct {
	Location history.Location

	mu    sync.Mutex
	store *history.Store
}

// Open gives the one Store that all share.
func (d *Database) Open(ctx context.Context) (*history.Store, error) {
	d.mu.Lock()
	store := d.store
	d.mu.Unlock()
	if store != nil {
		return store, nil
	}
	// The lock is not held, so that callers do not queue up behind a server that does not answer.
	store, err := history.OpenToServe(ctx, d.Location)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.store != nil {
		return d.store, store.Close()
	}
	d.store = store
	return store, nil
}

// Close is for when nobody uses the Database any more.
func (d *Database) Close() error {
	if d.store == nil {
		return nil
	}
	return d.store.Close()
}
