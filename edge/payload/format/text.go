package format

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// JSON is the default format. It also takes a bare value, which becomes one string, and lines of
// separated values, which become an array of arrays.
var JSON = Format{Name: "json", New: func() Parser { return textParser{} }}

type textParser struct{ isSenML bool }

func (p textParser) Parse(in *Message, out *Parsed) error {
	if err := parseText(in, &out.Doc); err != nil {
		return err
	}
	if p.isSenML || (in.DetectSenML && senMLNames.detect(out)) {
		return senMLNames.read(in, out)
	}
	return nil
}

func parseText(in *Message, doc *tape.Doc) error {
	text := trim(in.Payload)
	switch {
	case len(text) == 0:
		return errors.New("the payload is empty")
	case text[0] == '{', text[0] == '[', text[0] == '"' && in.Columns == nil:
		return doc.ParseJSON(text)
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return errors.New("the payload is not UTF-8 text: give its topic a route with its `format:`, or with `as: forward` to pass it on unread")
	case in.Columns != nil:
		return parseRows(text, in.Options, doc)
	case len(text) > MaxTextBytes:
		return fmt.Errorf("the payload is neither JSON nor a value of at most %d bytes", MaxTextBytes)
	}
	doc.Reset()
	doc.Add(tape.String, nil, text)
	return nil
}

// IsBare reports whether a payload is neither a JSON object nor an array.
func IsBare(payload []byte) bool {
	text := trim(payload)
	return len(text) == 0 || (text[0] != '{' && text[0] != '[')
}

// trim takes off what firmware leaves around text: a byte order mark, spaces and closing NULs.
func trim(payload []byte) []byte {
	if len(payload) > 0 && isPrintable(payload[0]) && isPrintable(payload[len(payload)-1]) {
		return payload
	}
	text := bytes.TrimSpace(bytes.TrimPrefix(payload, []byte("\uFEFF")))
	for len(text) > 0 && text[len(text)-1] == 0 {
		text = bytes.TrimSpace(text[:len(text)-1])
	}
	return text
}

func isPrintable(char byte) bool { return char > ' ' && char < utf8.RuneSelf }

func parseRows(text []byte, options *Options, doc *tape.Doc) error {
	lines := csv.NewReader(bytes.NewReader(bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))))
	lines.Comma, _ = utf8.DecodeRuneInString(cmp.Or(options.Separator, ";"))
	lines.FieldsPerRecord, lines.TrimLeadingSpace = -1, !unicode.IsSpace(lines.Comma)
	doc.Reset()
	defer doc.Close(doc.Add(tape.Array, nil, nil))
	for doc.CheckSize() == nil {
		cells, err := lines.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("the payload is not rows of values: %w", err)
		}
		addRow(cells, options.Columns, doc)
	}
	return doc.CheckSize()
}

// addRow leaves out a heading, an empty row, and the empty cell after a closing separator.
func addRow(cells, columns []string, doc *tape.Doc) {
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	if last := len(cells) - 1; last == len(columns) && cells[last] == "" {
		cells = cells[:last]
	}
	if slices.EqualFunc(cells, columns, strings.EqualFold) || slices.Max(cells) == "" {
		return
	}
	row := doc.Add(tape.Array, nil, nil)
	for _, cell := range cells {
		doc.Add(tape.String, nil, []byte(cell))
	}
	doc.Close(row)
}
