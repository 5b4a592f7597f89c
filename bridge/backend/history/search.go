package history

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// searchPlace is where a search goes on: at the time, below the arrival, and then at earlier times.
type searchPlace struct {
	time    message.Time
	arrival int64
}

func (p searchPlace) String() string { return fmt.Sprintf("%d_%d", p.time, p.arrival) }

func (p searchPlace) addTo(db sqldb.DB, where *sqldb.Where) {
	if p != (searchPlace{}) {
		at := where.Parameter(db.Time(p.time))
		where.Add(fmt.Sprintf("time <= %s AND (time < %[1]s OR arrival < %s)", at, where.Parameter(p.arrival)))
	}
}

func parseSearchPlace(cursor string) (searchPlace, error) {
	if cursor == "" {
		return searchPlace{}, nil
	}
	timeText, arrivalText, _ := strings.Cut(cursor, "_")
	at, timeErr := strconv.ParseInt(timeText, 10, 64)
	arrival, arrivalErr := strconv.ParseInt(arrivalText, 10, 64)
	if timeErr != nil || arrivalErr != nil {
		return searchPlace{}, refuse("cursor: %.60q is not the `next` of a search", cursor)
	}
	return searchPlace{message.Time(at), arrival}, nil
}

// SearchWeighings gives up to limit weighings, the latest time first. cursor is empty, or a page's Next.
// A page may be short, or empty, and still have More.
func (s *Store) SearchWeighings(ctx context.Context, filter WeighingFilter, cursor string, limit int) (WeighingPage, error) {
	place, err := parseSearchPlace(cursor)
	if err := errors.Join(err, filter.Validate()); err != nil {
		return WeighingPage{}, err
	}
	floor, err := s.searchFloor(ctx, filter, place)
	if err != nil {
		return WeighingPage{}, err
	}
	filter.From = max(filter.From, floor)
	where := whereWeighings(s.db, filter)
	place.addTo(s.db, where)
	found, err := s.readWeighings(ctx, where, "time DESC, arrival DESC", limit+1)
	switch {
	case len(found) > limit:
		last := found[limit-1]
		return WeighingPage{Weighings: found[:limit], Next: searchPlace{last.Time, last.arrival}.String(), More: true}, err
	case floor != 0:
		return WeighingPage{Weighings: found, Next: searchPlace{time: floor}.String(), More: true}, err
	}
	return WeighingPage{Weighings: found}, err
}

// searchFloor is the time down to which one page looks, or 0 if it may look at all that are left. It
// takes only those conditions that an index answers.
func (s *Store) searchFloor(ctx context.Context, filter WeighingFilter, place searchPlace) (message.Time, error) {
	indexed := Filter{Device: filter.Device, From: filter.From, To: cmp.Or(place.time, filter.To)}
	where := whereWeighings(s.db, WeighingFilter{Filter: indexed, Order: filter.Order})
	query := fmt.Sprintf("SELECT time FROM weighings%s ORDER BY time DESC LIMIT 1 OFFSET %d", where, maxScanned)
	var floor sqldb.ScannedTime
	err := s.db.QueryRowContext(ctx, query, where.Values...).Scan(&floor)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return floor.Time, err
}
