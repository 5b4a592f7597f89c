// Package exposition streams metrics out of a snapshot in Prometheus's text format, so that nothing
// is kept between scrapes.
package exposition

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/VictoriaMetrics/metrics"
)

// ContentType is that of a scrape's answer.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// Writer writes one family after another. Labels are given as pairs of name and value.
type Writer struct {
	*bufio.Writer
	prefix string
	// name is the current family's.
	name string
}

// New puts prefix before each family's name. Flush the Writer at the end.
func New(out io.Writer, prefix string) *Writer {
	return &Writer{Writer: bufio.NewWriter(out), prefix: prefix}
}

// Family starts a metric: a counter if its name ends in _total, else a gauge.
func (w *Writer) Family(name, help string) *Writer {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	w.name = w.prefix + name
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", w.name, help, kind)
	return w
}

// Add writes one series of the current family.
func (w *Writer) Add(value float64, labels ...string) {
	metrics.WriteGaugeFloat64(w, w.series(labels), value)
}

// Count is Add for a whole number.
func (w *Writer) Count(value uint64, labels ...string) {
	metrics.WriteCounterUint64(w, w.series(labels), value)
}

// Flag is Add for 1 or 0.
func (w *Writer) Flag(set bool, labels ...string) {
	if set {
		w.Count(1, labels...)
	} else {
		w.Count(0, labels...)
	}
}

// CountAll takes each key as the value of the last label.
func (w *Writer) CountAll(counts map[string]uint64, labels ...string) {
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		w.Count(counts[key], append(labels, key)...)
	}
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (w *Writer) series(labels []string) string {
	if len(labels) == 0 {
		return w.name
	}
	pairs := make([]string, 0, len(labels)/2)
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscaper.Replace(pair[1])+`"`)
	}
	return w.name + "{" + strings.Join(pairs, ",") + "}"
}
