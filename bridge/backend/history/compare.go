package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/inbox"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// listedAbsent is how many of the messages that a consumer lacks are named.
const listedAbsent = 1000

// Consumer is the database of a kit consumer with an SQL handler, open to read.
type Consumer struct {
	db sqldb.DB
	// Group is the one whose receipts are compared.
	Group string
}

// OpenConsumer changes nothing. The group may be left out if the database has only one.
func OpenConsumer(ctx context.Context, location Location, group string) (*Consumer, error) {
	store, err := openToRead(ctx, location)
	if err != nil {
		return nil, fmt.Errorf("the consumer's database: %w", err)
	}
	var groups []string
	if err = store.db.Require(ctx, inbox.Schema); err == nil {
		groups, err = inbox.Consumers(ctx, store.db)
	}
	if group == "" && len(groups) == 1 {
		group = groups[0]
	}
	switch {
	case err != nil:
		err = fmt.Errorf("cannot read %s as the database of an SQL handler of this version of the kit: %w", location, err)
	case group == "" || (len(groups) > 0 && !slices.Contains(groups, group)):
		err = fmt.Errorf("name the consumer's group with --group; %s has receipts of: %s", location, strings.Join(groups, ", "))
	default:
		return &Consumer{store.db, group}, nil
	}
	return nil, errors.Join(err, store.Close())
}

// Close closes the database.
func (c *Consumer) Close() error { return c.db.Close() }

// Expectation says which of the history's messages a consumer should have.
type Expectation struct {
	Filter
	// Types are the types of event that its handler takes.
	Types []message.Type
	// Bind is what its group binds.
	Bind topology.Selection
}

// Absent is a message that the history has, and a consumer has not.
type Absent struct {
	Source string       `json:"source"`
	Device string       `json:"device"`
	ID     string       `json:"id"`
	Type   message.Type `json:"type"`
	Time   message.Time `json:"time"`
}

// Comparison is the outcome of Compare.
type Comparison struct {
	Group    string `json:"group"`
	Expected uint64 `json:"expected"`
	Missing  uint64 `json:"missing"`
	// Absent names the first thousand of those, by device and time.
	Absent []Absent `json:"absent"`
}

// Compare finds the events that a consumer lacks. Its own series numbers cannot show that, as it
// takes only some types. Verify tells whether the history, in turn, has everything.
func (s *Store) Compare(ctx context.Context, other *Consumer, expected Expectation) (Comparison, error) {
	comparison := Comparison{Group: other.Group, Absent: []Absent{}}
	where := expected.where(s.db, "time")
	types := make([]string, len(expected.Types))
	for i, kind := range expected.Types {
		types[i] = where.Parameter(string(kind))
	}
	where.Add("type IN (" + strings.Join(types, ", ") + ")")
	query := `SELECT site, gateway, device, id, type, time FROM (
		SELECT site, gateway, device, id, type, time FROM events
		UNION ALL SELECT site, gateway, device, id, '` + string(message.TypeWeightMeasured) + `', time FROM weighings
	) AS kept` + where.String() + " ORDER BY site, gateway, device, time, id"

	// Only one device's ids are in memory at a time.
	var loaded inbox.Filter
	ids := map[string]bool{}
	err := s.db.Select(query, where.Values...).Each(ctx, func(row *sql.Rows) error {
		var gateway message.Gateway
		var one Absent
		var at sqldb.ScannedTime
		if err := row.Scan(&gateway.Site, &gateway.Name, &one.Device, &one.ID, &one.Type, &at); err != nil {
			return err
		}
		if !expected.Bind.Matches(message.ExchangeEvents, gateway.Key(one.Device, string(one.Type))) {
			return nil
		}
		one.Source, one.Time = "/"+gateway.String(), at.Time
		if device := (inbox.Filter{Consumer: other.Group, Source: one.Source, Device: one.Device, Exchange: message.ExchangeEvents}); device != loaded {
			loaded = device
			clear(ids)
			if err := inbox.Each(ctx, other.db, device, func(receipt inbox.Receipt) { ids[receipt.MessageID] = true }); err != nil {
				return err
			}
		}
		comparison.Expected++
		if ids[one.ID] {
			return nil
		}
		comparison.Missing++
		if len(comparison.Absent) < listedAbsent {
			comparison.Absent = append(comparison.Absent, one)
		}
		return nil
	})
	return comparison, err
}
