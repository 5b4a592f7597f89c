// Package sheet writes rows as a table for people, as CSV for spreadsheets, or as JSON lines.
package sheet

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
)

// Kind is what a column's cells hold.
type Kind uint8

// A Number, a Flag and JSON are written as in JSON.
const (
	Text Kind = iota
	Time
	Number
	Flag
	JSON
)

// Column is one column of a sheet.
type Column struct {
	Name string
	Kind Kind
}

// Cell is text, or nothing if it is not Valid.
type Cell struct {
	String string
	Valid  bool
}

// Optional is a cell that holds nothing if the text is empty.
func Optional(text string) Cell { return Cell{text, text != ""} }

// Writer takes the columns once, then the rows. It keeps no row, and may hold output back until Flush.
type Writer interface {
	Begin(columns []Column)
	Row(cells []Cell) error
	Flush() error
}

// Locale is how a spreadsheet program expects CSV. The zero value is plain CSV, for programs.
type Locale struct {
	name         string
	decimalComma bool
}

// UnmarshalText reads a language such as de, fr-CH or de_DE.UTF-8.
func (l *Locale) UnmarshalText(text []byte) error {
	name, _, _ := strings.Cut(string(text), ".")
	tag, err := language.Parse(name)
	if err != nil {
		return fmt.Errorf("%.40q is not a language such as de, en or fr-CH", text)
	}
	*l = Locale{name: tag.String(), decimalComma: strings.Contains(message.NewPrinter(tag).Sprint(0.5), ",")}
	return nil
}

type csvWriter struct {
	out     *bufio.Writer
	csv     *csv.Writer
	locale  Locale
	columns []Column
	record  []string
}

// CSV writes a header and the rows. With a locale it starts with a byte order mark, without which a
// spreadsheet does not take it for UTF-8.
func CSV(out io.Writer, locale Locale) Writer {
	buffered := bufio.NewWriter(out)
	writer := &csvWriter{out: buffered, csv: csv.NewWriter(buffered), locale: locale}
	if locale.decimalComma {
		writer.csv.Comma = ';'
	}
	return writer
}

func (w *csvWriter) Begin(columns []Column) {
	w.columns, w.record = columns, make([]string, len(columns))
	for i, column := range columns {
		w.record[i] = defuse(column.Name)
	}
	// Flush reports any error.
	if w.locale.name != "" {
		_, _ = w.out.WriteString("\ufeff")
	}
	_ = w.csv.Write(w.record)
}

func (w *csvWriter) Row(cells []Cell) error {
	for i, cell := range cells {
		switch kind := w.columns[i].Kind; {
		case kind == Text || kind == JSON:
			w.record[i] = defuse(cell.String)
		case kind == Number && w.locale.decimalComma:
			w.record[i] = strings.Replace(cell.String, ".", ",", 1)
		default:
			w.record[i] = cell.String
		}
	}
	return w.csv.Write(w.record)
}

func (w *csvWriter) Flush() error {
	w.csv.Flush()
	return w.out.Flush()
}

// defuse keeps a spreadsheet from running a device's text as a formula.
func defuse(text string) string {
	if strings.IndexAny(text, "\t\r\n") == 0 || strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}

type linesWriter struct {
	out     *bufio.Writer
	columns []Column
	line    bytes.Buffer
}

// JSONLines writes one object a line, without its empty cells. Numbers keep their digits.
func JSONLines(out io.Writer) Writer { return &linesWriter{out: bufio.NewWriter(out)} }

func (w *linesWriter) Begin(columns []Column) { w.columns = columns }

func (w *linesWriter) Row(cells []Cell) error {
	w.line.Reset()
	w.line.WriteByte('{')
	for i, cell := range cells {
		if !cell.Valid {
			continue
		}
		if w.line.Len() > 1 {
			w.line.WriteByte(',')
		}
		column, value := w.columns[i], []byte(cell.String)
		if column.Kind == Text || column.Kind == Time {
			value, _ = json.Marshal(cell.String) // A string cannot fail.
		}
		w.line.WriteString(`"` + column.Name + `":`)
		if err := json.Compact(&w.line, value); err != nil {
			return fmt.Errorf("column %s: %w", column.Name, err)
		}
	}
	w.line.WriteString("}\n")
	_, err := w.out.Write(w.line.Bytes())
	return err
}

func (w *linesWriter) Flush() error { return w.out.Flush() }

// tablePage is how many rows are lined up together, and so held in memory.
const tablePage = 2000

type tableWriter struct {
	// out spares a system call for each cell and each padding.
	out   *bufio.Writer
	table printable.Table
	texts []string
	rows  int
}

// Table lines the columns up for people.
func Table(out io.Writer) Writer {
	buffered := bufio.NewWriter(out)
	return &tableWriter{out: buffered, table: printable.NewTable(buffered)}
}

func (w *tableWriter) Begin(columns []Column) {
	w.texts = make([]string, len(columns))
	for i, column := range columns {
		w.texts[i] = strings.ToUpper(column.Name)
	}
	w.table.TextRow(w.texts)
}

func (w *tableWriter) Row(cells []Cell) error {
	for i, cell := range cells {
		w.texts[i] = cmp.Or(cell.String, "-")
	}
	w.table.TextRow(w.texts)
	w.rows++
	if w.rows%tablePage == 0 {
		return w.table.Flush()
	}
	return nil
}

func (w *tableWriter) Flush() error {
	if err := w.table.Flush(); err != nil {
		return err
	}
	return w.out.Flush()
}
