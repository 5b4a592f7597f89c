package settings

import (
	"strings"
	"testing"
)

func TestLiteralTextNamesNothingOnThisMachine(t *testing.T) {
	for text, want := range map[string]string{
		"name: '${HOME}'":    "line 1: ${...} works only",
		"name: a\nfile: b":   "line 2: file: a path, an address or a login",
		"url: amqp://broker": "url: a path, an address or a login",
		"password: a":        "password: a path, an address or a login",
	} {
		var target struct {
			Name     string `yaml:"name"`
			File     Path   `yaml:"file"`
			URL      URL    `yaml:"url"`
			Password Secret `yaml:"password"`
		}
		if err := ParseLiteral("pushed.yaml", []byte(text), &target); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
