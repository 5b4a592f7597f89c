package settings

import (
	"encoding"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

func (w *walker) fillScalar(node *yaml.Node, target reflect.Value, path string) {
	if node.Kind != yaml.ScalarNode {
		w.fault(node, path, "expected one value; quote it if it holds a bracket or a colon")
		return
	}
	if w.literal && isLocal(target.Type()) {
		w.fault(node, path, "a path, an address or a login can be set only in a gateway's own file")
		return
	}
	text, err := w.expand(node.Value, target.Type() == reflect.TypeFor[URL]())
	if err != nil {
		w.fault(node, path, err.Error())
		return
	}
	if target.Type() == reflect.TypeFor[Path]() {
		text = w.absolute(text)
	}
	if err := setScalar(target, text); err != nil {
		// What came from the environment or a file may be a secret.
		w.fault(node, path, strings.ReplaceAll(err.Error(), strconv.Quote(text), strconv.Quote(node.Value)))
	}
}

func (w *walker) absolute(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(w.folder, path)
}

var reference = regexp.MustCompile(`\$?\$\{[^}]*\}`)

// expand replaces each ${...}. In the login part of a URL it escapes the value, so that any
// password works. $${...} stands for the text ${...}.
func (w *walker) expand(text string, isURL bool) (string, error) {
	if w.literal || !strings.Contains(text, "${") {
		return text, nil
	}
	var expanded strings.Builder
	done := 0
	for _, span := range reference.FindAllStringIndex(text, -1) {
		expanded.WriteString(text[done:span[0]])
		done = span[1]
		if text[span[0]+1] == '$' {
			expanded.WriteString(text[span[0]+1 : done])
			continue
		}
		value, err := w.lookUp(text[span[0]+2 : done-1])
		if err != nil {
			return "", err
		}
		if isURL && strings.Contains(text[:span[0]], "://") && strings.Contains(text[done:], "@") {
			value = url.User(value).String()
		}
		expanded.WriteString(value)
	}
	return expanded.String() + text[done:], nil
}

func (w *walker) lookUp(name string) (string, error) {
	if path, isFile := strings.CutPrefix(name, "file:"); isFile {
		content, err := readBounded(w.absolute(os.ExpandEnv(path)))
		return strings.TrimRight(string(content), "\r\n"), err
	}
	value, set := os.LookupEnv(name)
	if !set {
		return "", fmt.Errorf("the environment variable %s is not set; set it, or read a file with ${file:PATH}", name)
	}
	return value, nil
}

// leadingZeros are dropped from a number, as YAML would read the 010 of a manual as eight.
var leadingZeros = regexp.MustCompile(`^([-+]?)0+(\d)`)

func setScalar(target reflect.Value, text string) error {
	if custom, ok := reflect.TypeAssert[encoding.TextUnmarshaler](target.Addr()); ok {
		return custom.UnmarshalText([]byte(text))
	}
	if target.Kind() == reflect.String {
		target.SetString(text)
		return nil
	}
	node := yaml.Node{Kind: yaml.ScalarNode, Value: leadingZeros.ReplaceAllString(strings.ToLower(text), "$1$2")}
	// The library would take an empty value for zero, and cut 1.5 to 1.
	fits, wanted := node.ShortTag() != "!!null", "a number with a decimal point"
	switch {
	case target.Type() == reflect.TypeFor[time.Duration]():
		duration, err := ParseDuration(text)
		node.Value = duration.String()
		fits, wanted = err == nil, "a length of time with its unit, such as 300ms, 10s, 5m, 2h or 30d"
	case target.Kind() == reflect.Bool:
		wanted = "true or false"
	case !target.CanFloat():
		fits, wanted = node.ShortTag() == "!!int", "a whole number in range"
	}
	if !fits || node.Decode(target.Addr().Interface()) != nil {
		return fmt.Errorf("%q is not %s", text, wanted)
	}
	return nil
}

// ParseDuration is time.ParseDuration in any letter case, with spaces, "min", "sec", and "d" for days.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.NewReplacer(" ", "", "min", "m", "sec", "s").Replace(strings.ToLower(text))
	days, inDays := strings.CutSuffix(text, "d")
	if !inDays {
		return time.ParseDuration(text)
	}
	duration, err := time.ParseDuration(days + "h")
	if err == nil && duration*24/24 != duration {
		return 0, errors.New("too many days")
	}
	return duration * 24, err
}
