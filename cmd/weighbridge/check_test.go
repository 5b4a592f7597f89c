package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/edge/commission"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// saveConfig writes a config with its data folder beside it, in a folder that any user can enter.
func saveConfig(t *testing.T, url, keys string) (path string) {
	t.Helper()
	folder := t.TempDir()
	servertest.Must(t, os.Chmod(filepath.Dir(folder), 0o755))
	servertest.Must(t, os.Chmod(folder, 0o755))
	path = filepath.Join(folder, "weighbridge.yaml")
	text := fmt.Sprintf("site: plant1\ngateway: gw1\ndata_dir: data\namqp: {urls: [%q]}\nhttp: {listen: %q}\n%s\n", url, servers.FreeAddr(), keys)
	servertest.Must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func anyListener() string { return fmt.Sprintf("mqtt: {listen: %q}", servers.FreeAddr()) }

// runBuilt runs the real program, and gives its output with each run of white space as one space.
func runBuilt(t *testing.T, args ...string) (output string, exitCode int) {
	t.Helper()
	command := exec.Command(servertest.Build(t, "./cmd/weighbridge"), args...)
	text, _ := command.CombinedOutput()
	return strings.Join(strings.Fields(string(text)), " "), command.ProcessState.ExitCode()
}

func requireCheck(t *testing.T, path string, wantCode int, wanted ...string) {
	t.Helper()
	output, code := runBuilt(t, "check", "--connect", "--config", path)
	for _, want := range wanted {
		if code != wantCode || !regexp.MustCompile(want).MatchString(output) {
			t.Fatalf("want %q and exit code %d; got %d and: %s", want, wantCode, code, output)
		}
	}
}

func TestCheckTriesAllAndLeavesARunningAgentAlone(t *testing.T) {
	t.Parallel()
	scale, err := serialsim.New(serialsim.Config{Protocol: "mt-sics"})
	servertest.Must(t, err)
	line, err := serialsim.Open("tcp://127.0.0.1:0", scale)
	servertest.Must(t, err)
	t.Cleanup(func() { _ = line.Unplug() })
	path := saveConfig(t, servertest.Rabbit(t).URL(), fmt.Sprintf("mqtt: {listen: %q, subscribe: {url: \"mqtt://%s\"}}\nscales: [{id: floor1, port: %q, protocol: mt-sics}]",
		servers.FreeAddr(), servertest.Mosquitto(t).Addr, line.Port()))

	requireCheck(t, path, 0, `ok mqtt.listen \S+ is free`, `ok scale floor1 \D*\d`, "ok mqtt.subscribe", "ok amqp rights", "holds everything for about")
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), "data")); err == nil {
		t.Error("the check made the data folder")
	}

	agent := servertest.Start(t, servertest.Build(t, "./cmd/weighbridge"), "run", "--config", path)
	steady := regexp.MustCompile(`"subscriber": ?\{ ?"connected": ?true, ?"url": ?"[^"]*", ?"connects": ?1,`)
	isSteady := func() bool {
		report, _ := runBuilt(t, "status", "--json", "--config", path)
		return steady.MatchString(report) && regexp.MustCompile(`"frames": ?[1-9]\d*, ?"invalidframes": ?\d+, ?"disconnects": ?0`).MatchString(report)
	}
	servertest.Eventually(t, "the scale and the subscription", isSteady)
	requireCheck(t, path, 0, "ok agent", `ok mqtt.listen \S+ is in use`, "ok scale floor1 the running agent has read", "ok mqtt.subscribe")
	if !isSteady() {
		t.Errorf("the agent was disturbed:\n%s", agent.Log())
	}
}

func TestSystem_CheckByRootSeesWhatTheAgentsUserWould(t *testing.T) {
	t.Parallel()
	const someone = 54321
	path := saveConfig(t, "amqp://gw1:${file:password}@"+servers.FreeAddr()+"/", anyListener())
	data, password := filepath.Join(filepath.Dir(path), "data"), filepath.Join(filepath.Dir(path), "password")
	servertest.Must(t, os.MkdirAll(filepath.Join(data, "buffer"), 0o750))
	servertest.Must(t, os.Chown(data, someone, someone))
	servertest.Must(t, os.WriteFile(password, []byte("secret"), 0o640))
	requireCheck(t, path, 1, "password: permission denied -> The agent runs as 54321")

	servertest.Must(t, os.Chown(password, 0, someone))
	requireCheck(t, path, 1, `failed data_dir the user 54321 cannot write to \S+/buffer`)
}

func TestCheckReadsTheServicesEnvironmentFile(t *testing.T) {
	t.Parallel()
	path := saveConfig(t, "amqp://gw1:${ONLY_IN_THE_FILE}@rabbit1/", anyListener())
	environment := strings.TrimSuffix(path, ".yaml") + ".env"
	for content, wantFindings := range map[string]string{
		"ONLY_IN_THE_FILE='a #secret'\r\n": "is valid",
		"ONLY_IN_THE_FILE='a #secret\n":    "is not set.*weighbridge.env: line 1",
	} {
		servertest.Must(t, os.WriteFile(environment, []byte(content), 0o600))
		output, code := runBuilt(t, "check", "--json", "--config", path)
		var report commission.Report
		servertest.Must(t, json.NewDecoder(strings.NewReader(output)).Decode(&report))
		if !regexp.MustCompile(wantFindings).MatchString(output) || report.OK != (code == 0) || strings.Contains(output, "secret") {
			t.Errorf("%q: got exit code %d and %s", content, code, output)
		}
	}
}
