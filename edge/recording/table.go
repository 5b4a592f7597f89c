package recording

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// The headings that are known, with the most telling first.
var (
	timeWords   = []string{"timestamp", "time", "datetime", "zeit", "uhrzeit", "seconds", "millis", "milliseconds", "elapsed", "ts", "t", "s", "ms", "date", "datum"}
	dateWords   = []string{"date", "datum"}
	weightWords = []string{"weight", "net", "gewicht", "netto", "mass", "value", "load", "reading", "force", "gross", "grams", "kg", "g"}
	stableWords = []string{"stable", "stability", "stabil"}
	tareWords   = []string{"tare", "tara"}
	unitWords   = []string{"unit", "units", "einheit"}
)

var (
	// dataCell matches a number, a date or a time, which no heading is. These two are large, so only
	// the command that needs them compiles them.
	dataCell = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[-+−]?\s*[.,]?\d[-+\d.,:/'\p{Zs}eETZ]*\pL{0,3}$|\d:\d\d:\d\d`)
	})
	camelHump = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(\p{Ll})(\p{Lu})`) })
)

// table reads the rows of a CSV file. A column that it lacks has the index -1.
type table struct {
	delimiter string
	headings  []string
	// firstLine is the number of the first line with data, and width how many cells that has.
	firstLine, width                       int
	time, date, weight, stable, tare, unit int
	weightUnit                             string

	clock   clock
	weights numbers
	cells   []string
	quoted  bufio.Reader
	sample  message.Sample
}

// newTable works out the layout from the start of the file.
func newTable(head string, format Format) (*table, error) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(head), "\n")
	if len(head) == headSize {
		lines = lines[:len(lines)-1]
	}
	t := &table{delimiter: findDelimiter(lines, format), sample: message.Sample{OwnTime: true}}
	var rows [][]string
	for i, line := range lines {
		cells, _ := t.split(line) // a line that cannot be split is named when it is read
		switch {
		case isBlank(cells):
		case len(rows) > 0 || t.isData(cells):
			t.firstLine = cmp.Or(t.firstLine, i+1)
			rows = append(rows, slices.Clone(cells))
		case find(cells, weightWords) >= 0 || find(t.headings, weightWords) < 0:
			t.headings = slices.Clone(cells)
		}
	}
	if len(rows) == 0 {
		return nil, errors.New("it has no rows of numbers: it needs a time and a weight on each line")
	}
	t.width = max(len(rows[0]), len(t.headings))
	err := t.findColumns(rows[0], format)
	if err != nil {
		return nil, err
	}
	t.weightUnit = cmp.Or(massUnitIn(at(t.headings, t.weight)), format.Unit)
	t.weights = numbers{mark: cmp.Or(format.Decimal, findMark(rows, t.weight), findMark(rows, t.time))}
	t.clock = clock{rate: format.Rate, unit: cmp.Or(format.TimeUnit, timeUnitIn(at(t.headings, t.time)))}
	t.clock.numbers.mark = cmp.Or(findMark(rows, t.time), t.weights.mark)
	if t.delimiter != ";" {
		t.weights.fallback, t.clock.numbers.fallback = '.', '.'
	}
	return t, t.clock.findUnit(at(rows[0], t.time), at(rows[len(rows)/2], t.time), len(rows)/2)
}

// findDelimiter takes the first that most lines have. A comma comes late, as it may be a decimal mark.
func findDelimiter(lines []string, format Format) string {
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.ContainsAny(line, "0123456789") })
	for _, delimiter := range []string{"\t", ";", "|", ",", " "} {
		count := 0
		for _, line := range lines {
			if strings.Contains(strings.TrimSpace(line), delimiter) {
				count++
			}
		}
		isDecimalMark := delimiter == "," && format.Decimal == ',' && !strings.Contains(at(lines, len(lines)/2), `"`)
		if count > len(lines)/2 && !isDecimalMark {
			return delimiter
		}
	}
	return "\t"
}

// split gives a line's cells, which hold until the next call.
func (t *table) split(line string) ([]string, error) {
	t.cells = t.cells[:0]
	if t.delimiter == " " {
		t.cells = slices.AppendSeq(t.cells, strings.FieldsSeq(line))
	} else {
		t.cells = slices.AppendSeq(t.cells, strings.SplitSeq(line, t.delimiter))
	}
	if slices.ContainsFunc(t.cells, func(cell string) bool { return strings.Count(cell, `"`)%2 == 1 }) {
		// The delimiter is within quotes. Given a buffered reader, csv makes no buffer of its own.
		t.quoted.Reset(strings.NewReader(line))
		quoted := csv.NewReader(&t.quoted)
		quoted.Comma, quoted.LazyQuotes = rune(t.delimiter[0]), true
		quoted.TrimLeadingSpace = t.delimiter != "\t"
		cells, err := quoted.Read()
		if err != nil {
			return nil, err
		}
		t.cells = cells
	}
	for i, cell := range t.cells {
		t.cells[i] = strings.TrimFunc(cell, func(char rune) bool { return unicode.IsSpace(char) || char == '"' || char == '\x1a' })
	}
	return t.cells, nil
}

// spreadsheetErrors start like a comment, but stand for a cell's value.
var spreadsheetErrors = []string{"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV", "#WERT!"}

// isBlank reports whether a line is empty or a comment.
func isBlank(cells []string) bool {
	if !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
		return true
	}
	return strings.HasPrefix(cells[0], "#") && !slices.Contains(spreadsheetErrors, cells[0])
}

// isData tells the first row of data from titles and headings. One bad cell must not hide it.
func (t *table) isData(cells []string) bool {
	numbers := len(dataColumns(cells))
	isUnderHeadings := len(cells) == len(t.headings) && find(t.headings, weightWords) >= 0 && find(cells, weightWords) < 0
	startsWithValue := dataCell().MatchString(cells[0]) || slices.Contains(spreadsheetErrors, cells[0])
	return startsWithValue || numbers >= 2 || (numbers == 1 && isUnderHeadings)
}

func dataColumns(cells []string) (columns []int) {
	for i, cell := range cells {
		if dataCell().MatchString(cell) {
			columns = append(columns, i)
		}
	}
	return columns
}

// words splits a heading such as "Net weight (kg)" or "netWeight_kg".
func words(heading string) []string {
	spaced := strings.ToLower(camelHump().ReplaceAllString(heading, "$1 $2"))
	return strings.FieldsFunc(spaced, func(char rune) bool { return !unicode.IsLetter(char) })
}

// find gives the column with the first of the known words that any has, or -1.
func find(headings, known []string) int { return at(append(findAll(headings, known), -1), 0) }

func findAll(headings, known []string) (columns []int) {
	for _, word := range known {
		for i, heading := range headings {
			if slices.Contains(words(heading), word) {
				columns = append(columns, i)
			}
		}
		if columns != nil {
			break
		}
	}
	return columns
}

func massUnitIn(heading string) string {
	for _, word := range words(heading) {
		if word == "grams" {
			return "g"
		}
		if message.CheckMassUnit(word) == nil {
			return word
		}
	}
	return ""
}

func timeUnitIn(heading string) (unit time.Duration) {
	for _, word := range words(heading) {
		switch word {
		case "s", "sec", "secs", "seconds":
			unit = time.Second
		case "ms", "millis", "milliseconds":
			unit = time.Millisecond
		case "us", "µs", "micros", "microseconds":
			unit = time.Microsecond
		case "min", "minutes":
			unit = time.Minute
		}
	}
	return unit
}

func (t *table) findColumns(first []string, format Format) (err error) {
	t.stable, t.tare = find(t.headings, stableWords), find(t.headings, tareWords)
	t.unit, t.date = find(t.headings, unitWords), find(t.headings, dateWords)
	data := dataColumns(first)
	t.time = find(t.headings, timeWords)
	switch {
	case format.TimeColumn != "":
		t.time, err = t.column("--time-column", format.TimeColumn)
	case t.time >= 0 || format.Rate > 0:
	case len(data) > 1 && strings.Contains(first[data[1]], ":"):
		t.date, t.time = data[0], data[1]
	case len(first) > 1 && len(data) > 0 && find(t.headings, weightWords) != data[0]:
		t.time = data[0]
	default:
		err = errors.New("it has no column of times: name one with --time-column, or give the samples a second with --rate")
	}
	if err != nil {
		return err
	}
	if format.Column != "" {
		t.weight, err = t.column("--column", format.Column)
		return err
	}
	isTaken := func(column int) bool { return slices.Contains([]int{t.time, t.date, t.stable, t.tare, t.unit}, column) }
	candidates := slices.DeleteFunc(findAll(t.headings, weightWords), isTaken)
	if len(candidates) == 0 {
		candidates = slices.DeleteFunc(data, isTaken)
	}
	if len(candidates) != 1 {
		return fmt.Errorf("line %d: say which column has the weight, with --column and one of %s", t.firstLine, t.choices())
	}
	t.weight = candidates[0]
	return nil
}

func (t *table) column(flag, name string) (int, error) {
	column := slices.IndexFunc(t.headings, func(heading string) bool { return strings.EqualFold(heading, name) })
	if column >= 0 {
		return column, nil
	}
	number, err := strconv.Atoi(name)
	if err != nil || number < 1 || number > t.width {
		return 0, fmt.Errorf("%s: there is no column %q: use one of %s", flag, name, t.choices())
	}
	return number - 1, nil
}

func (t *table) name(column int) string {
	if at(t.headings, column) == "" {
		return strconv.Itoa(column + 1)
	}
	return fmt.Sprintf("%.40q", t.headings[column])
}

func (t *table) choices() string {
	var names []string
	for column := range min(t.width, 40) {
		names = append(names, t.name(column))
	}
	return strings.Join(names, ", ")
}

func (t *table) describe() string {
	description := "weights in column " + t.name(t.weight)
	if t.clock.rate == 0 {
		description += ", times in " + t.name(t.time)
	}
	if t.stable >= 0 {
		description += ", the stable flag in " + t.name(t.stable)
	}
	if t.tare >= 0 {
		description += ", the tare in " + t.name(t.tare)
	}
	return description
}

// read gives the sample on a line, if there is one, to each.
func (t *table) read(number int, line []byte, each func(*message.Sample)) error {
	if number < t.firstLine {
		return nil
	}
	cells, err := t.split(string(line))
	if err != nil || isBlank(cells) || slices.Equal(cells, t.headings) {
		return err
	}
	if len(cells) <= max(t.time, t.weight) {
		return fmt.Errorf("%.40q has too few cells: each sample needs one line of its own", line)
	}
	if len(cells) > t.width && t.delimiter == "," && dataCell().MatchString(cells[t.width]) {
		return fmt.Errorf("%.40q has too many cells: a number with a comma in it needs quotes", line)
	}
	s := &t.sample
	s.Time, err = t.clock.read(at(cells, t.date), at(cells, t.time), t.date == t.time)
	if err != nil {
		return err
	}
	unit := cmp.Or(at(cells, t.unit), t.weightUnit)
	weight, err := t.weights.channel(message.ChannelWeight, cells[t.weight], unit)
	s.Condition = conditionIn(cells[t.weight])
	if err != nil && s.Condition == "" {
		return err
	}
	s.Channels = append(s.Channels[:0], weight)
	if t.tare >= 0 {
		tare, err := t.weights.channel(message.ChannelTare, at(cells, t.tare), unit)
		if err != nil {
			return err
		}
		s.Channels = append(s.Channels, tare)
	}
	s.Stability, err = stabilityIn(at(cells, t.stable))
	if err == nil {
		each(s)
	}
	return err
}
