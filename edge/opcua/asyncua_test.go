package opcua

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestSubscriptionAgainstAsyncua(t *testing.T) {
	t.Parallel()
	address := servers.FreeAddr()
	plant := startPlant(t, address)
	config := mustParse(t, `
id: line
endpoint: opc.tcp://%s
security: none
publish_interval: 50ms
repeat_interval: 0s
channels:
  speed: {node: "nsu=urn:plant;s=Speed", unit: m/s}
  level: {node: "nsu=urn:plant;s=Level"}
  count: {node: "nsu=urn:plant;s=Count"}
  celsius: {node: "nsu=urn:plant;s=Tenths", scale: 0.1}
  running: {node: "ns=2;s=Running"}
  batch: {node: "nsu=urn:plant;s=Batch"}
  curve: {node: "nsu=urn:plant;s=Curve"}
  absent: {node: "nsu=urn:plant;s=Absent"}`, address)
	clients, told := run(t, config)
	for _, want := range []string{
		"speed 1.5 m/s,", "level 0.1,", "count 9007199254740993,", "celsius -21.5,", "running 1,", "batch 0042,", "curve missing,", "absent missing,",
	} {
		told.await(t, 1, want)
	}
	servertest.Eventually(t, "the nodes to be named", func() bool {
		problems := clients.Status()[0].Problems
		return len(problems) == 1 && problems[0].Text == "no value for absent (BadNodeIDUnknown), curve (not a single number, flag or text)"
	})

	expectSurvey := func() {
		t.Helper()
		survey, err := Browse(t.Context(), Server{Endpoint: config.Server.Endpoint}, &OwnCertificate{}, "", 100)
		servertest.Must(t, err)
		if !slices.Contains(survey.Variables, Variable{"Line.Speed", "nsu=urn:plant;s=Speed", "1.5", true}) || len(survey.Variables) != 8 {
			t.Errorf("found %+v", survey)
		}
	}
	expectSurvey()

	at := time.Now().Add(-time.Hour)
	plant.set(t, "Speed", change{2, 0, at}, change{3, uint32(ua.StatusBadSensorFailure), at.Add(time.Second)}, change{4, 0, at.Add(2 * time.Second)})
	told.await(t, 1, "speed 4")
	want := fmt.Sprintf("speed 2 m/s, @%d|speed missing, @%d|speed 4 m/s, @%d", at.Unix(), at.Unix()+1, at.Unix()+2)
	if got := strings.Join(told.with("speed")[1:], "|"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	// It is idle for longer than a keep-alive, reloaded unchanged, and then restarts with other namespace indexes.
	clients.Apply([]Config{config})
	time.Sleep(keepAlive + time.Second)
	if gone := told.with("gone"); len(gone) > 0 {
		t.Errorf("got %q", gone)
	}
	plant.Kill()
	told.await(t, 1, "gone: ")
	startPlant(t, address, "shifted", "small")
	told.await(t, 2, "speed 1.5 m/s")
	told.await(t, 1, "running missing")

	config.Server = Server{Endpoint: config.Server.Endpoint, Fingerprints: []Fingerprint{{}}}
	if _, problem := Try(t.Context(), config, &OwnCertificate{}); problem == nil || !strings.Contains(problem.Text, "it offers none") {
		t.Errorf("a server with no security gave %+v", problem)
	}
	expectSurvey()
}

// writeIdentity makes name.der and name.key, and gives the certificate.
func writeIdentity(t *testing.T, folder, name string) []byte {
	own := &OwnCertificate{DataDir: t.TempDir()}
	made, err := own.get()
	servertest.Must(t, err)
	servertest.Must(t, os.Rename(own.Path(), filepath.Join(folder, name+".der")))
	servertest.Must(t, os.Rename(own.keyPath(), filepath.Join(folder, name+".key")))
	return made.certificate
}

func TestSecurityAgainstAsyncua(t *testing.T) {
	t.Parallel()
	folder, address := t.TempDir(), servers.FreeAddr()
	servertest.Must(t, os.Mkdir(filepath.Join(folder, "trusted"), 0o700))
	fingerprint := Fingerprint(sha256.Sum256(writeIdentity(t, folder, "server")))
	writeIdentity(t, folder, "user")
	writeIdentity(t, folder, "trusted/other")
	servertest.Must(t, os.Rename(filepath.Join(folder, "trusted/other.key"), filepath.Join(folder, "other.key")))
	startPlant(t, address, "secure="+folder)

	dataDir := t.TempDir()
	expect := func(keys, want string) {
		t.Helper()
		keys = strings.NewReplacer("PIN", "server_fingerprint: '"+fingerprint.String()+"'", "FOLDER", folder, "ANNA", "user: anna, password: s3cret").Replace(keys)
		config := mustParse(t, "{id: d, endpoint: 'opc.tcp://%s', publish_interval: 50ms, channels: {speed: {node: 'ns=2;s=Speed'}}, %s}", address, keys)
		got, problem := Try(t.Context(), config, &OwnCertificate{DataDir: dataDir})
		if problem != nil {
			got = problem.Code + " " + problem.Text + " " + problem.NextStep
		}
		if !strings.Contains(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("%s gave %q, want %q", keys, got, want)
		}
	}
	expect("PIN, ANNA", "trust our certificate, "+dataDir)
	own, err := os.ReadFile((&OwnCertificate{DataDir: dataDir}).Path())
	servertest.Must(t, err)
	servertest.Must(t, os.WriteFile(filepath.Join(folder, "trusted/agent.der"), own, 0o600))

	expect("PIN, ANNA", "speed 1.5")
	expect("PIN, ANNA, security: Sign", "speed 1.5")
	expect("PIN, ANNA, security_policy: basic256sha256", "speed 1.5")
	expect("PIN, ANNA, security_policy: Aes128Sha256RsaOaep", "speed 1.5")
	expect("PIN, ANNA, cert_file: FOLDER/trusted/other.der, key_file: FOLDER/other.key", "speed 1.5")
	expect("PIN, user_cert_file: FOLDER/user.der, user_key_file: FOLDER/user.key", "speed 1.5")
	expect("PIN, user: anna, password: wrong", "opcua_login")
	expect("PIN", "opcua_login")
	expect("PIN, ANNA, security_policy: Basic256", "does not offer the security")
	expect("ANNA, security: none", "does not offer the security")
	expect("ANNA, server_fingerprint: "+strings.Repeat("ab", 32), "its fingerprint is "+fingerprint.String())

	survey, err := Browse(t.Context(), Server{Endpoint: Scheme + address, User: "anna", Password: "s3cret"}, &OwnCertificate{DataDir: dataDir}, "ns=2;s=Line", 2)
	servertest.Must(t, err)
	if survey.Server.Security != Encrypt || survey.Server.Fingerprints[0] != fingerprint || !survey.Cut || survey.Variables[0].Name != "Speed" {
		t.Errorf("found %+v", survey)
	}
}

func TestAServerThatNeverAnswersHoldsUpNoShutdown(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	servertest.Must(t, err)
	defer silent.Close()
	clients, told := run(t, mustParse(t, "{id: d, endpoint: 'opc.tcp://%s', security: none, channels: {a: {node: i=1}}}", silent.Addr()))
	conn, err := silent.Accept()
	servertest.Must(t, err)
	defer conn.Close()
	clients.Apply(nil)
	servertest.Must(t, conn.SetDeadline(time.Now().Add(requestPatience-time.Second)))
	if _, err := io.Copy(io.Discard, conn); err != nil || len(told.with("")) > 0 {
		t.Errorf("the connection stayed open: %v; told %q", err, told.with(""))
	}
}

func TestAServerThatIsDownAtTheStartIsReportedGone(t *testing.T) {
	t.Parallel()
	_, told := run(t, mustParse(t, "{id: d, endpoint: 'opc.tcp://%s', security: none, channels: {a: {node: i=1}}}", servers.FreeAddr()))
	told.await(t, 1, "connection refused")
}
