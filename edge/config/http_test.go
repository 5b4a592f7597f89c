package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/edge/config"
)

func TestHTTPSettings(t *testing.T) {
	for text, want := range map[string]string{
		"":                        config.DefaultHTTPListen,
		"listen: Off":             "address ;",
		"listen: 0.0.0.0:8080":    "needs a password",
		`listen: ":8080"`:         "needs a password",
		"listen: 8080":            "is not HOST:PORT",
		"password_file: missing":  "password_file",
		"read_only_users: [anna]": `there is no user "anna"`,
		"tls: {cert_file: a.crt}": "needs both",
	} {
		var section config.HTTP
		err := settings.Parse("test.yaml", []byte(text), &section)
		got := "address " + section.Address() + ";"
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestTheDataFolderIsFoundWithoutTheSecrets(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "weighbridge.yaml")
	for text, want := range map[string]string{
		"amqp: {urls: ['amqp://a:${NOT_SET}@b/']}\r\nData-Dir: data\r\n": filepath.Join(folder, "data"),
		"http: {password_file: unreadable}":                              config.DefaultDataDir,
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := config.LoadDataDir(path); got != want || err != nil {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"one word", "[a, b, c]"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := config.LoadDataDir(path); err == nil {
			t.Errorf("%q gives %q", text, got)
		}
	}
}
