package history

import (
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Filter picks devices and a span of time. A field that is not set picks all.
type Filter struct {
	Gateway message.Gateway
	Device  string
	// From is included, and To is not.
	From, To message.Time
}

// Validate refuses a span that holds nothing.
func (f Filter) Validate() error {
	if f.To != 0 && f.To <= f.From {
		return refuse("to (%s) must be later than from (%s); it is not included", f.To, f.From)
	}
	return nil
}

func (f Filter) addDevice(where *sqldb.Where) {
	where.Equal("site", f.Gateway.Site)
	where.Equal("gateway", f.Gateway.Name)
	where.Equal("device", f.Device)
}

func (f Filter) addSpan(db sqldb.DB, where *sqldb.Where, column string) {
	if f.From != 0 {
		where.Add(column + " >= " + where.Parameter(db.Time(f.From)))
	}
	if f.To != 0 {
		where.Add(column + " < " + where.Parameter(db.Time(f.To)))
	}
}

// where gives the conditions for a table whose column has each row's time.
func (f Filter) where(db sqldb.DB, column string) *sqldb.Where {
	where := &sqldb.Where{}
	f.addDevice(where)
	f.addSpan(db, where, column)
	return where
}

func (f Filter) includes(t message.Time) bool { return t >= f.From && (f.To == 0 || t < f.To) }
