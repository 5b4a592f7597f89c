package message

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf8"
)

// AppendEvent appends a message's body: the bytes that encoding/json gives for an Event, without
// its escapes for HTML. For a LiveSample it allocates nothing.
func AppendEvent(dst []byte, envelope *Envelope, data Data) ([]byte, error) {
	dst = appendString(append(dst, `{"specversion":`...), envelope.SpecVersion)
	dst = appendString(append(dst, `,"id":`...), envelope.ID)
	dst = appendString(append(dst, `,"source":`...), envelope.Source)
	dst = appendString(append(dst, `,"subject":`...), envelope.Subject)
	dst = appendString(append(dst, `,"type":`...), string(envelope.Type))
	dst, _ = envelope.Time.AppendText(append(dst, `,"time":"`...)) // It never fails.
	dst = appendString(append(dst, `","dataschema":`...), envelope.DataSchema)
	dst = appendOptional(dst, `,"seriesid":`, envelope.SeriesID)
	if envelope.SeriesSeq != 0 {
		dst = strconv.AppendUint(append(dst, `,"seriesseq":"`...), envelope.SeriesSeq, 10)
		dst = append(dst, '"')
	}
	dst = appendOptional(dst, `,"timequality":`, string(envelope.TimeQuality))
	dst = append(dst, `,"data":`...)
	if live, isLive := data.(*LiveSample); isLive {
		return append(live.appendJSON(dst), '}'), nil
	}
	dst, err := appendEncoded(dst, data)
	return append(dst, '}'), err
}

func appendEncoded[T any](dst []byte, value T) ([]byte, error) {
	body := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(body)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(body.Bytes(), []byte("\n")), err
}

// appendString appends a JSON string. It leaves text that may need an escape to encoding/json.
func appendString(dst []byte, text string) []byte {
	for _, char := range text {
		if char < ' ' || char == '"' || char == '\\' || char == utf8.RuneError || char == '\u2028' || char == '\u2029' {
			dst, _ = appendEncoded(dst, text) // A string always encodes.
			return dst
		}
	}
	return append(append(append(dst, '"'), text...), '"')
}

// appendKey starts a member of the object that dst ends in.
func appendKey(dst []byte, name string) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(appendString(dst, name), ':')
}

// appendOptional appends prefix and text, unless text is empty.
func appendOptional(dst []byte, prefix, text string) []byte {
	if text == "" {
		return dst
	}
	return appendString(append(dst, prefix...), text)
}
