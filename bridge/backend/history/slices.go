package history

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// maxReaders is how many connections one report may use.
const maxReaders = 4

// inSlices reads a span of the weighings as one slice of time for each processor, side by side. The
// results are in the order of time.
func inSlices[Result any](ctx context.Context, s *Store, span Filter, read func(context.Context, Filter) (Result, error)) ([]Result, error) {
	believable := Filter{From: max(span.From, message.EarliestBelievable), To: span.To}.where(s.db, "time")
	var first, last sqldb.ScannedTime
	err := s.db.QueryRowContext(ctx, "SELECT (SELECT MIN(time) FROM weighings"+believable.String()+
		"), (SELECT MAX(time) FROM weighings"+believable.String()+")", believable.Values...).Scan(&first, &last)
	if err != nil {
		return nil, err
	}
	count := min(runtime.GOMAXPROCS(0), maxReaders)
	length := (last.Sub(first.Time) / time.Duration(count)).Truncate(time.Second)
	if length == 0 {
		count = 1
	}
	results := make([]Result, count)
	readers, ctx := errgroup.WithContext(ctx)
	for i := range results {
		slice := span
		if i > 0 {
			slice.From = first.Add(time.Duration(i) * length)
		}
		if i < count-1 {
			slice.To = first.Add(time.Duration(i+1) * length)
		}
		readers.Go(func() (err error) {
			results[i], err = read(ctx, slice)
			return err
		})
	}
	return results, readers.Wait()
}
