package payload

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// filler fills in the patterns of a route's command, so that the command's own text stays text: it
// can add no level to a topic, no field to JSON, and no second command to a line.
type filler struct {
	// levels are those of a topic on which the device was heard, by name.
	levels     map[string]string
	device, id string
	data       json.RawMessage
	// isTrial makes up the command's values.
	isTrial bool
}

// filling is what a placeholder stands for.
type filling struct {
	text string
	// literal is how JSON spells it.
	literal []byte
	// isLevel is set for a piece of the device's own topic.
	isLevel bool
}

var (
	// Other braces are text, so that JSON needs no escaping.
	commandPlaceholder = lazyPattern(`\{[A-Za-z_][\w.-]*\}`)
	startsAsJSON       = lazyPattern(`^\s*(\{\s*["}]|\[)`)
	plainWord          = lazyPattern(`^[\pL\pN_.-]+$`)
)

func textFilling(text string) filling {
	literal, _ := json.Marshal(text) // A string always marshals.
	return filling{text: text, literal: literal}
}

func (f *filler) lookUp(name string) (filling, error) {
	level, isLevel := f.levels[name]
	path, inData := strings.CutPrefix(name+".", "data.")
	switch {
	case isLevel:
		found := textFilling(level)
		found.isLevel = true
		return found, nil
	case name == "device":
		return textFilling(f.device), nil
	case name != "id" && !inData:
		return filling{}, fmt.Errorf("{%s} is not known: write {device}, {id}, {data.%[1]s}, or a {name} of the route's topic", name)
	case f.isTrial:
		return textFilling("1"), nil
	case name == "id":
		return textFilling(f.id), nil
	}
	var data tape.Doc
	if err := data.ParseJSON(f.data); err != nil {
		return filling{}, fmt.Errorf("the command's data: %w", err)
	}
	found := data.Find(tape.Root, strings.TrimSuffix(path, "."))
	if data.Kind(found) == tape.Null {
		return filling{}, fmt.Errorf("the command needs %s", name)
	}
	// The data is strict JSON, so there is nothing to mend.
	return filling{text: string(data.Text(found)), literal: data.AppendJSON(nil, found, nil)}, nil
}

// fill replaces each placeholder by what spell makes of it. before is the text so far.
func (f *filler) fill(pattern string, spell func(before, name string, value filling) (string, error)) (string, error) {
	var out strings.Builder
	done := 0
	for _, at := range commandPlaceholder().FindAllStringIndex(pattern, -1) {
		out.WriteString(pattern[done:at[0]])
		done = at[1]
		name := pattern[at[0]+1 : at[1]-1]
		value, err := f.lookUp(name)
		if err != nil {
			return "", err
		}
		text, err := spell(out.String(), name, value)
		if err != nil {
			return "", err
		}
		out.WriteString(text)
	}
	return out.String() + pattern[done:], nil
}

func asItIs(_, _ string, value filling) (string, error) { return value.text, nil }

func asWord(_, name string, value filling) (string, error) {
	if !value.isLevel && !plainWord().MatchString(value.text) {
		return "", fmt.Errorf("%s is %.40q, and here may have only letters, digits, _ . and -", name, value.text)
	}
	return value.text, nil
}

var jsonString = lazyPattern(`"(?:[^"\\]|\\.)*"`)

// asJSON escapes a value within quotes, and elsewhere writes it as a JSON value of its own type.
func asJSON(before, _ string, value filling) (string, error) {
	if isInQuotes := strings.Contains(jsonString().ReplaceAllString(before, ""), `"`); isInQuotes {
		quoted := textFilling(value.text).literal
		return string(quoted[1 : len(quoted)-1]), nil
	}
	return string(value.literal), nil
}

func (f *filler) topic(pattern string) (string, error) {
	topic, err := f.fill(pattern, asWord)
	switch {
	case err != nil:
		return "", err
	case topic == "":
		return "", errors.New("is missing; write one such as cmnd/{device}/POWER")
	case strings.ContainsAny(topic, "+#{}") || topic[0] == '$' || !mqtt.ValidFilter(topic):
		return "", fmt.Errorf("%.80q must be one topic, with no wildcard, no stray brace and no $ in front", topic)
	}
	return topic, nil
}

func (f *filler) payload(pattern string) ([]byte, error) {
	spell, isJSON := asWord, startsAsJSON().MatchString(pattern)
	if isJSON {
		spell = asJSON
	} else if commandPlaceholder().FindString(pattern) == pattern {
		spell = asItIs
	}
	text, err := f.fill(pattern, spell)
	if err == nil && isJSON && !json.Valid([]byte(text)) {
		err = errors.New("starts like JSON, and is none")
	}
	return []byte(text), err
}

// fields fills in the paths and values by which an answer is known.
func (f *filler) fields(patterns map[string]string) (wanted []wantedField, err error) {
	for path, value := range patterns {
		field := wantedField{isAny: value == "*", isID: value == "{id}"}
		if field.path, err = f.fill(path, asWord); err != nil {
			return nil, err
		}
		if field.text, err = f.fill(value, asItIs); err != nil {
			return nil, err
		}
		wanted = append(wanted, field)
	}
	return wanted, nil
}
