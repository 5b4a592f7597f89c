package push

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

// sections are what a pushed file may have. Only a gateway can judge what is in them.
type sections struct {
	Reduce   settings.Unread `yaml:"reduce"`
	Profiles settings.Unread `yaml:"profiles"`
	Devices  settings.Unread `yaml:"devices"`
	Routes   settings.Unread `yaml:"routes"`
}

// ReadFile makes a push of a file. It refuses any other section at once, so that a gateway's whole
// file, with its passwords, is never sent by mistake.
func ReadFile(path string) (push message.ConfigPush, err error) {
	file, err := os.Open(path)
	if err != nil {
		return push, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, message.MaxPushBytes+1))
	switch {
	case err != nil:
		return push, err
	case len(text) > message.MaxPushBytes:
		return push, fmt.Errorf("%s is larger than %s", path, settings.Size(message.MaxPushBytes))
	case !utf8.Valid(text):
		return push, fmt.Errorf("%s is not UTF-8; save it in that encoding", path)
	}
	var found sections
	if err := settings.ParseLiteral(path, text, &found); err != nil {
		return push, fmt.Errorf("nothing was pushed:\n%w", err)
	}
	if found == (sections{}) {
		return push, fmt.Errorf("%s sets nothing; to drop what was pushed, use `config clear`", path)
	}
	push.Action = message.ConfigSet
	push.Name = filepath.Base(path)
	push.Settings = string(text)
	push.Digest = message.DigestOf(push.Settings)
	return push, nil
}
