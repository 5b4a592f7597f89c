package commands

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Limits on a command. Its type is bound by message.MaxTypeBytes.
const (
	MaxBodyBytes = 64 << 10
	MaxIDBytes   = message.MaxShortString
)

// Parse reads a command. If malformed gives a reason, the command holds at most its id, if that
// could be read.
func Parse(body []byte) (command message.Command, malformed string) {
	if len(body) > MaxBodyBytes {
		return command, fmt.Sprintf("the command has %d bytes, and the limit is %d", len(body), MaxBodyBytes)
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	malformed = decode(body, &command)
	if malformed == "" {
		return command, ""
	}
	var named struct {
		ID string `json:"id"`
	}
	if json.Unmarshal(body, &named) != nil || checkName("id", named.ID, MaxIDBytes) != "" {
		return message.Command{}, malformed
	}
	return message.Command{ID: named.ID}, malformed
}

// decode gives the reason why a command is malformed, or nothing.
func decode(body []byte, command *message.Command) string {
	if !utf8.Valid(body) {
		return "the command is not UTF-8"
	}
	err := json.Unmarshal(body, command)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return "the command must be a JSON object"
		}
		return mismatch.Field + " must be a string"
	}
	if err != nil {
		return "the command cannot be read: " + err.Error()
	}
	if string(command.Data) == "null" {
		command.Data = nil
	}
	if malformed := checkName("id", command.ID, MaxIDBytes); malformed != "" {
		return malformed
	}
	if command.Time == 0 && command.ExpiryTime == 0 {
		return "the command needs a time or an expirytime"
	}
	return checkName("type", string(command.Type), message.MaxTypeBytes)
}

func checkName(field, name string, limit int) (malformed string) {
	switch {
	case name == "":
		return "the command has no " + field
	case len(name) > limit:
		return fmt.Sprintf("the %s has %d bytes, and the limit is %d", field, len(name), limit)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return "the " + field + " holds a control character"
	}
	return ""
}
