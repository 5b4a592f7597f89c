package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// LatestValue is a channel in one unit, with its newest value if it ever had one.
type LatestValue struct {
	Site    string       `json:"site"`
	Gateway string       `json:"gateway"`
	Device  string       `json:"device"`
	Channel string       `json:"channel"`
	Unit    string       `json:"unit"`
	Value   json.Number  `json:"value,omitempty"`
	Time    message.Time `json:"time,omitempty"`
}

var likeEscaper = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")

// LatestValues lists the channels in whose SITE/GATEWAY/DEVICE/CHANNEL each word of find occurs.
func (s *Store) LatestValues(ctx context.Context, find string, limit int) ([]LatestValue, error) {
	const maxWords = 8
	words := strings.Fields(find)
	if len(words) > maxWords {
		return nil, refuse("find: may have %d words at most", maxWords)
	}
	var where sqldb.Where
	where.Equal("kind", kindSamples)
	for _, word := range words {
		pattern := where.Parameter("%" + likeEscaper.Replace(sqldb.Text(word)) + "%")
		if s.db.Dialect == sqldb.Postgres {
			pattern += `::text COLLATE "C"` // As the columns are, so that both sides lower the same letters.
		}
		where.Add("LOWER(site || '/' || gateway || '/' || device || '/' || channel) LIKE LOWER(" + pattern + ") ESCAPE '!'")
	}
	query := fmt.Sprintf("SELECT site, gateway, device, channel, unit, value, value_micros FROM history_channels%s ORDER BY 1, 2, 3, 4, 5 LIMIT %d",
		&where, limit)
	found := []LatestValue{}
	err := s.db.Select(query, where.Values...).Each(ctx, func(row *sql.Rows) error {
		var one LatestValue
		var value apd.NullDecimal
		var at micros
		err := row.Scan(&one.Site, &one.Gateway, &one.Device, &one.Channel, &one.Unit, &value, &at)
		one.Value, one.Time = number(&value), at.time()
		found = append(found, one)
		return err
	})
	return found, err
}
