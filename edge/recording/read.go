// Package recording runs a file of recorded weights through the agent's weigher, and shows what it found.
package recording

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/status"
)

const (
	// headSize is how much of a file is looked at to find its layout.
	headSize = 64 << 10
	// maxLine is far above a line of either format.
	maxLine = 4 << 20
	// undated is where times that have no date start.
	undated = message.EarliestBelievable
)

// Format says what a file leaves open. Its zero value suits any file that is unambiguous.
type Format struct {
	// Column and TimeColumn are a heading, or a number from 1.
	Column, TimeColumn string
	// TimeUnit is what a plain number in the time column counts.
	TimeUnit time.Duration
	// Rate is the samples a second, and replaces the file's times.
	Rate float64
	// Decimal is the decimal mark, '.' or ','.
	Decimal byte
	// Unit is that of weights that name none.
	Unit string
}

// source is what reading a file showed about it.
type source struct {
	// description says how the file was understood.
	description string
	// hasClock is set if the times are times of day, and not counted from the start.
	hasClock bool
}

// read gives each sample of a CSV file, or of the JSON lines that `watch --record` writes, to each.
// The sample is reused.
func read(file io.Reader, format Format, each func(*message.Sample)) (source, error) {
	text := bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), headSize)
	head, err := text.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return source{}, err
	}
	if bytes.IndexByte(head, 0) >= 0 {
		return source{}, errors.New("it is not text: save it as CSV, in UTF-8")
	}
	if bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) {
		return source{description: "a recording of watch", hasClock: true}, readWatch(text, format, each)
	}
	table, err := newTable(string(head), format)
	if err != nil {
		return source{}, err
	}
	err = eachLine(text, func(number int, line []byte) error { return table.read(number, line, each) })
	return source{description: table.describe(), hasClock: table.clock.hasClock}, err
}

// eachLine calls visit for each line, however it ends, and names the line in any error.
func eachLine(text io.Reader, visit func(number int, line []byte) error) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, headSize), maxLine)
	lines.Split(splitLine)
	number := 1
	for ; lines.Scan(); number++ {
		err := visit(number, lines.Bytes())
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: it is longer than %d bytes", number, maxLine)
	}
	return lines.Err()
}

// splitLine is bufio.ScanLines, for which a lone carriage return also ends a line.
func splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	if end >= 0 && end+1 < len(data) && data[end] == '\r' && data[end+1] != '\n' {
		return end + 1, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}

func readWatch(text io.Reader, format Format, each func(*message.Sample)) error {
	sample := message.Sample{OwnTime: true}
	return eachLine(text, func(_ int, line []byte) error {
		if len(bytes.TrimSpace(line)) == 0 {
			return nil
		}
		var trace struct {
			Unit string `json:"unit"`
			status.Samples
		}
		err := json.Unmarshal(line, &trace)
		if err != nil {
			return fmt.Errorf("it is not a line of `weighbridge watch --record`: %w", err)
		}
		if len(trace.Times) != len(trace.Values) {
			return fmt.Errorf("it has %d times for %d values", len(trace.Times), len(trace.Values))
		}
		if trace.Unit == "" {
			trace.Unit = format.Unit
		}
		for i, value := range trace.Values {
			sample.Time = message.TimeOf(time.UnixMilli(trace.Times[i]))
			sample.Channels = append(sample.Channels[:0], channel(message.ChannelWeight, value, trace.Unit))
			if len(trace.Tares) > 0 {
				sample.Channels = append(sample.Channels, channel(message.ChannelTare, at(trace.Tares, i), trace.Unit))
			}
			sample.Condition, sample.Printed = at(trace.Conditions, i), at(trace.Printed, i)
			sample.Stability = stability(at(trace.Stable, i))
			each(&sample)
		}
		return nil
	})
}

// at gives the zero value for an index outside the list.
func at[T any](list []T, index int) (item T) {
	if index >= 0 && index < len(list) {
		return list[index]
	}
	return item
}

func channel(name string, value *message.Decimal, unit string) message.Channel {
	if value == nil {
		return message.Channel{Name: name, Unit: unit, Missing: true}
	}
	return message.Channel{Name: name, Unit: unit, Value: *value}
}

func stability(isStable *bool) message.Stability {
	switch {
	case isStable == nil:
		return message.StabilityUnknown
	case *isStable:
		return message.Stable
	}
	return message.Moving
}
