package sqldb

import (
	"database/sql/driver"
	"strconv"
	"strings"
)

// Where gathers a query's conditions with their values. The zero value has none.
type Where struct {
	Values     []any
	conditions []string
}

// Parameter adds a value, and gives its placeholder.
func (w *Where) Parameter(value driver.Value) string {
	w.Values = append(w.Values, value)
	return "$" + strconv.Itoa(len(w.Values))
}

// Add adds a condition, whose values must come from Parameter.
func (w *Where) Add(condition string) { w.conditions = append(w.conditions, condition) }

// Equal adds that the column has the text, unless that is empty.
func (w *Where) Equal(column, text string) {
	if text != "" {
		w.Add(column + " = " + w.Parameter(Text(text)))
	}
}

// String is the WHERE clause with a space before it, or nothing.
func (w *Where) String() string {
	if len(w.conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(w.conditions, " AND ")
}
