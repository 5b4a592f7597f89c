package edge_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// installDisplay puts the shipped page and MQTT.js into a folder, as the manual says to.
func installDisplay(t *testing.T) (dir string) {
	dir = t.TempDir()
	for _, from := range []string{"../configs/display/index.html", "../.tools/mqttjs/node_modules/mqtt/dist/mqtt.min.js"} {
		content, err := os.ReadFile(from)
		if err != nil {
			t.Fatalf("%v: run `make tools`", err)
		}
		servertest.Must(t, os.WriteFile(filepath.Join(dir, filepath.Base(from)), content, 0o600))
	}
	return dir
}

// displayBrowser is headless Chromium, which can resolve no name and so stays on loopback.
func displayBrowser(t *testing.T) *rod.Browser {
	chromium := launcher.New().Bin(servertest.Tool(t, "chromium")).Leakless(false).NoSandbox(true).
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	endpoint, err := chromium.Launch()
	servertest.Must(t, err)
	t.Cleanup(chromium.Cleanup)
	t.Cleanup(chromium.Kill)
	return rod.New().ControlURL(endpoint).Context(t.Context()).WithPanic(func(fault any) { t.Fatal(fault) }).MustConnect()
}

func TestTheWallDisplayWorksInAnOutage(t *testing.T) {
	t.Parallel()
	hash, err := access.HashPassword("s3cret")
	servertest.Must(t, err)
	g, webSocket := newGateway(t), servers.FreeAddr()
	g.viaProxy().Refuse()
	g.mqttKeys = fmt.Sprintf(`  allow_anonymous: true
  websocket: {listen: %q, origins: [file]}
  users: [{name: wall, password_hash: %q}]
  rights: [{users: [wall], subscribe: ["$weighbridge/#"], deny: ["devices/#"]}]`, webSocket, hash)
	g.keys = "reduce: {disconnect_after: 10m}"
	g.start()
	const id = "<b>floor1"
	scale := connect(t, g.mqttAddr, paho.Connect{ClientID: "scale"})
	scale.listen("$weighbridge/live/#")
	scale.send("devices/"+id+"/raw", `{"weight":0.000,"unit":"kg","stable":true}`)
	scale.next()

	dir, query := installDisplay(t), "/index.html?url="+url.QueryEscape("ws://"+webSocket+"/mqtt")
	page := displayBrowser(t).MustPage().Timeout(2 * servertest.Patience)
	shows := func(selector, text string) {
		t.Helper()
		servertest.EventuallyNil(t, func() error {
			if !page.MustEval(`(s, text) => [...document.querySelectorAll(s)].some(e => e.innerText.includes(text))`, selector, text).Bool() {
				return fmt.Errorf("%s does not show %q in %s", selector, text, page.MustElement("body").MustText())
			}
			return nil
		})
	}

	// From a file it must log in. It then has the last value, though the scale sends nothing.
	page.MustNavigate("file://" + dir + query).MustWaitLoad()
	shows("#notice", "Sign in")
	page.MustElement("[name=user]").MustInput("wall")
	page.MustElement("[name=password]").MustInput("s3cret")
	page.MustElement("button").MustClick()
	shows(".value", "0.000 kg")
	shows("h2", id)

	// From the gateway's own address it needs no listing.
	site := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer site.Close()
	page.MustNavigate(site.URL + query + "#user=wall&password=s3cret").MustWaitLoad()
	shows(".value", "0.000 kg")
	for _, weight := range []string{"0.000", "12.340", "0.000"} {
		for range 15 {
			scale.send("devices/"+id+"/raw", `{"weight":`+weight+`,"unit":"kg","stable":true}`)
			time.Sleep(100 * time.Millisecond)
		}
	}
	shows("#events tr", "weight measured\t12.340 kg")
	servertest.Must(t, scale.conn.Close())
	shows(".old .state", "disconnected")

	g.process.Kill()
	shows(".offline #notice", "No connection")
	g.start()
	connect(t, g.mqttAddr, paho.Connect{ClientID: "scale"}).send("devices/"+id+"/raw", `{"weight":5.500,"temperature":21.5,"unit":"kg","stable":false}`)
	shows("body:not(.offline) section:not(.old) .value", "5.500 kg")
	if others := page.MustElement(".others").MustText(); others != "temperature 21.5" {
		t.Errorf("the other channels are %q", others)
	}
}
