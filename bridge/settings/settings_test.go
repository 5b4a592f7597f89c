package settings_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

type Limits struct {
	MaxSize settings.Size `yaml:"max_size"`
	Wait    time.Duration `yaml:"wait"`
}

type port struct {
	Name string `yaml:"name"`
	Baud int    `yaml:"baud"`
}

func (p port) Validate() error {
	if p.Baud == 1 {
		return errors.New("baud: is too slow")
	}
	return nil
}

type file struct {
	Limits   Limits          `yaml:",inline"`
	URLs     []settings.URL  `yaml:"urls"`
	Password settings.Secret `yaml:"password"`
	Folder   settings.Path   `yaml:"folder"`
	Declare  *bool           `yaml:"declare"`
	Ports    []port          `yaml:"ports"`
	Named    map[string]port `yaml:"named"`
}

func (f *file) Validate() error {
	if len(f.Ports) > 1 && f.Ports[0].Name == f.Ports[1].Name {
		return errors.New("ports[1].name: is used twice")
	}
	return nil
}

func parse(text string) (file, error) {
	var parsed file
	err := settings.Parse("/etc/app/app.yaml", []byte(text), &parsed)
	return parsed, err
}

func TestReadsConfigsAsPeopleWriteThem(t *testing.T) {
	want := file{
		Limits: Limits{1 << 30, 48 * time.Hour}, URLs: []settings.URL{"amqp://a/"}, Folder: "/etc/app/data",
		Declare: new(false), Ports: []port{{"007", 9600}},
	}
	for _, text := range []string{
		"max_size: 1GiB\nwait: 48h\nurls: [\"amqp://a/\"]\nfolder: data\ndeclare: false\nports:\n  - {name: \"007\", baud: 9600}\n",
		"\ufeff---\r\nMax-Size: 1 gib\r\nWAIT: 2 D\r\nurls: amqp://a/\r\nfolder: ./data/\r\ndeclare: No\r\nports:\r\n  name: 007\r\n  baud: 09600\r\npassword:\r\n---\r\n",
		"max_size: 1073741824\nwait: 2880min\nurls: amqp://a/\nfolder: data\ndeclare: off\nports:\n  - <<: {name: x, baud: 0x2580}\n    name: 007\n",
		"max_size: 1GiB\nwait: 2d\nurls: amqp://a/\nfolder: data\ndeclare: fAlse\nports:\n  - <<: [{Baud: '009600'}, {NAME: x}]\n    name: 007\n",
	} {
		if got, err := parse(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestLeadingZerosDoNotMeanOctal(t *testing.T) {
	if got, err := parse("ports: {baud: 010}"); err != nil || got.Ports[0].Baud != 10 {
		t.Errorf("got %+v, %v", got.Ports, err)
	}
}

func TestNamesEachMistakeWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"wait: 1s\nmax_sise: 1":                    `line 2: unknown key "max_sise"; did you mean "max_size"?`,
		"baud: 9600":                               `line 1: unknown key "baud"; indent it under ports`,
		"colour: red":                              `the keys here are declare, folder,`,
		"wait: 1s\n\nWait: 2s":                     `line 3: "Wait" is already set on line 1`,
		"wait: 10":                                 `line 1: wait: "10" is not a length of time with its unit`,
		"max_size: 1,5GB":                          `"1,5GB" is not a size`,
		"declare: maybe":                           `"maybe" is not true or false`,
		"ports:\n- name: a\n  baud: 1":             `line 3: ports[0].baud: is too slow`,
		"ports:\n- name: a\n- baud: 2\n  name: a":  `line 4: ports[1].name: is used twice`,
		"named:\n  a:\n    baud: fast":             `line 3: named.a.baud: "fast" is not a whole number`,
		"ports:\n\t- name: a":                      `spaces, not tabs`,
		"urls: [amqp://u:${P}@h/]":                 `quote a value that holds ${...}`,
		"password: ${WEIGHBRIDGE_TEST_NEVER_SET}":  `WEIGHBRIDGE_TEST_NEVER_SET is not set`,
		"wait: 1s\n---\nwait: 2s":                  `line 2: a second document`,
		"ports:\n- &loop\n  <<: *loop":             `line 3: ports[0]: <<: anchor 'loop' value contains itself`,
		"ports:\n- <<: 7":                          `line 2: ports[0]: <<: map merge requires map`,
		"ports:\n- <<: {\n  bad: 1}":               `line 3: ports[0]: unknown key "bad"`,
		"ports: {baud: 1.5}":                       `"1.5" is not a whole number`,
		"ports: {baud: ''}":                        `"" is not a whole number`,
		"declare: ''":                              `"" is not true or false`,
		"folder: {a: b}\nports:\n  - just a value": `line 3: ports[0]: expected keys below it`,
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestSecretsComeFromOutsideAndNeverPrint(t *testing.T) {
	const secret = "s3/cr@t:#%?"
	t.Setenv("SECRET", secret)
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(secret+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := parse("urls: \"amqp://u:${SECRET}@h/\"\npassword: ${file:" + path + "}\nfolder: /$${kept}")
	if err != nil {
		t.Fatal(err)
	}
	address, err := got.URLs[0].Parse()
	if err != nil {
		t.Fatal(err)
	}
	if password, _ := address.User.Password(); password != secret || got.Password.Reveal() != secret || got.Folder != "/${kept}" {
		t.Errorf("got %q, %q and %q", password, got.Password.Reveal(), got.Folder)
	}
	asJSON, err := json.Marshal(got)
	shown := fmt.Sprintf("%v %+v %#v %s %v", got, got, got, asJSON, err)
	for _, text := range []string{"urls: amqp://u:" + secret + "@h/", "urls: amqp://u:1/s3@h/", "wait: ${SECRET}", "ports: {password:s3}"} {
		if _, err := parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		} else {
			shown += err.Error()
		}
	}
	if strings.Contains(shown, "s3") {
		t.Errorf("the secret shows in %s", shown)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("wait: 1s\nports:\n- &a {name: x}\n- <<: [*a]\nnamed: {a: *a}")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "$") || strings.Contains(text, `\`) {
			return // keeps the fuzzer from reading files
		}
		if _, err := parse(text); err != nil && !strings.HasPrefix(err.Error(), "/etc/app/app.yaml: ") {
			t.Fatalf("the error does not name the file: %v", err)
		}
	})
}
