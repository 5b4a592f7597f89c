package printable

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Table lines up columns for people. Its cells may hold a device's text.
type Table struct{ out *tabwriter.Writer }

// NewTable returns a Table that holds its rows back until Flush.
func NewTable(out io.Writer) Table { return Table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

// Row adds a line, with each cell as fmt.Sprint gives it. A line of one cell or none ends the
// columns above it. Any error is left to Flush.
func (t Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = fmt.Sprint(cell)
	}
	t.TextRow(texts)
}

// TextRow is Row for cells that are texts already. It changes them.
func (t Table) TextRow(texts []string) {
	for i, text := range texts {
		texts[i] = Text(text)
	}
	_, _ = io.WriteString(t.out, strings.TrimRight(strings.Join(texts, "\t"), "\t")+"\n")
}

// Flush writes the rows.
func (t Table) Flush() error { return t.out.Flush() }
