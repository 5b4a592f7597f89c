package message

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"unicode/utf8"
)

// EncodingBase64 is the encoding of a payload that is not UTF-8.
const EncodingBase64 = "base64"

// PayloadText gives bytes in the form that JSON can hold: as they are, or in base64 if they must be.
func PayloadText(payload []byte) (text, encoding string) {
	if utf8.Valid(payload) {
		return string(payload), ""
	}
	return base64.StdEncoding.EncodeToString(payload), EncodingBase64
}

// UnitOf gives one channel's unit, from Unit or Units.
func (v LiveValue) UnitOf(channel string) string {
	if unit, named := v.Units[channel]; named {
		return unit
	}
	_, hasWeight := v.Values[ChannelWeight]
	isMain := channel == ChannelWeight || (channel == ChannelValue && !hasWeight)
	if isMain || len(v.Values) == 1 {
		return v.Unit
	}
	return ""
}

// String puts a result in one line for people.
func (r CommandResult) String() string {
	text := string(r.Status)
	if r.Reason != "" {
		text += ": " + r.Reason
	}
	if r.Reading != nil {
		text += "; " + r.Reading.String()
	}
	if r.State != nil {
		state, _ := json.Marshal(r.State) // It came from JSON, or is about to become it.
		text += "; " + string(state)
	}
	if len(r.Data) > 0 {
		text += "; " + string(r.Data)
	}
	return text
}

// String puts a reading in a few words.
func (r Reading) String() string {
	var words []string
	for i, weight := range []*Decimal{r.Net, r.Gross, r.Tare} {
		if weight != nil {
			words = append(words, strings.TrimSpace([]string{"net", "gross", "tare"}[i]+" "+weight.String()+" "+r.Unit))
		}
	}
	if r.Stable != nil && !*r.Stable {
		words = append(words, "moving")
	}
	if r.Condition != "" {
		words = append(words, string(r.Condition))
	}
	return strings.Join(words, ", ")
}
