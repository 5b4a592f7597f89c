package edge_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/browsertest"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// crowd has that many sensors send one value each.
func (c *client) crowd(t *testing.T, count int) {
	for i := range count {
		_, err := c.Publish(t.Context(), &paho.Publish{Topic: fmt.Sprintf("devices/sensor-%03d/raw", i), Payload: []byte("21.50")})
		servertest.Must(t, err)
	}
}

// contrast is a JavaScript function that gives an element's contrast ratio, by WCAG's formula.
const contrast = `(node => {
	const pen = new OffscreenCanvas(1, 1).getContext("2d");
	const light = colour => {
		pen.fillStyle = colour;
		pen.fillRect(0, 0, 1, 1);
		const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(c => c / 255).map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const ratio = light(getComputedStyle(node).color) / light(getComputedStyle(node).backgroundColor);
	return Math.max(ratio, 1 / ratio);
})`

func TestThePageNamesTroubleAndKeepsItsPlace(t *testing.T) {
	t.Parallel()
	const name, markup = `<img src=x onerror=alert(1)>"'&`, `</code><script>alert(2)</script><img src=x>`
	const longID = "packaging-hall-north-line-12-checkweigher-"
	g := newGateway(t)
	link := g.viaProxy()
	g.keys = "reduce: {disconnect_after: never}\ndevices: [{id: tank7, profile: tank}, {id: 'vat*', profile: tank}]\n" +
		"profiles: {tank: {alarms: [{name: hot, channel: temperature, above: 80}]}}\n"
	g.start()
	device := connect(t, g.mqttAddr, paho.Connect{ClientID: "all"})
	device.crowd(t, 300)
	for _, id := range []string{name, longID + "a", longID + "b", "zz-gone", "zz-flaky"} {
		device.send("devices/"+id+"/raw", `{"weight":0.000,"unit":"kg","stable":true,"lot":"a\u202eb"}`)
	}
	page := browsertest.Open(t, "http://"+g.pageAddr()+"/")
	page.AwaitText("#connected-of", "of 306")

	device.send("devices/tank7/raw", `{"temperature":20,"unit":"°C"}`)
	page.AwaitText("#verdict", "All is well")
	device.send("devices/zz-gone/status", "offline")
	page.AwaitText("#verdict", "1 device in trouble")
	for _, scheme := range []string{"dark", "light"} {
		media := proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
		servertest.Must(t, media.Call(page))
		page.Await(contrast + `($("#verdict")) >= 4.5`)
	}
	device.send("devices/tank7/raw", `{"temperature":91,"unit":"°C"}`)
	page.AwaitText("#verdict", "1 alarm")
	page.AwaitText("#alarms", "above 80")
	device.send("devices/zz-garbled/raw", "\xff\xfe")
	device.send("devices/zz-flaky/raw", markup)
	page.Await(`[...$$("#devices a")].slice(0, 4).map(a => a.textContent).sort().join() === "tank7,zz-flaky,zz-garbled,zz-gone"`)
	page.AwaitText("#devices", "Unreadable")
	page.AwaitText("#devices", "It reported offline")
	page.AwaitText("#problems", "devices/zz-flaky/raw")
	page.AwaitText("#invalid", "In base64: //4=")
	page.AwaitText("#invalid", markup)
	device.send("devices/"+name+"/event", fmt.Sprintf(`{"type":"DOOR_OPENED","by":%q}`, markup))
	page.AwaitText("#events", markup)
	page.Await(`$$("main img, main script").length === 0 && !$("#problems").textContent.includes("\x60")`)
	for _, screen := range []browsertest.Screen{browsertest.Laptop, browsertest.SmallPhone, browsertest.Phone} {
		page.Resize(screen)
		page.Await(`$("header").offsetHeight < 80`)
		page.Photograph("gateway-overview")
	}
	page.Fill("#find", "CHECKWEIGHER")
	page.Await(`$$("#devices tr").length === 2 && [...$$("#devices .name")].every(cell => cell.scrollWidth <= cell.clientWidth)`)
	page.MustElement("#listed").MustScrollIntoView()
	page.Photograph("gateway-list")
	page.Resize(browsertest.Laptop)

	// Alarms past the first few are counted, and open on request.
	for i := range 14 {
		device.send(fmt.Sprintf("devices/vat%02d/raw", i), `{"temperature":85}`)
	}
	page.AwaitText("#more-alarms summary", "12 more alarms")
	page.Click("#more-alarms summary")
	page.AwaitText("#more-alarms ol", "vat13")
	page.Photograph("gateway-alarms")
	page.Click("#more-alarms summary")

	// One reading and then silence is not shown as stable, and a device's text cannot turn ours round.
	page.Fill("#find", "<img")
	page.Await(`$$("#devices tr").length === 1`)
	page.Click("#devices a")
	page.AwaitText("#detail-name", name)
	page.AwaitText("#detail-state", "Quiet")
	page.AwaitText("#detail-facts", `lot a\u202eb`)
	page.AwaitText("#why-not", "http.password_file")
	page.Await(`$("#detail").contains(document.activeElement) && !$("#controls").checkVisibility()`)
	page.Keyboard.MustType(input.Escape)
	page.Await(`!$("#detail").open && location.hash === "#find=%3Cimg" && $("#devices").contains(document.activeElement)`)

	// The search and the place outlast opening a device, a reload, and going back.
	page.Fill("#find", "sensor-")
	page.Await(`$$("#devices tr").length === 50`)
	page.Click("#more")
	page.Await(`$$("#devices tr").length === 200`)
	page.Click("#devices tr:nth-child(150) a")
	page.AwaitText("#detail-reading", "21.50")
	place := page.MustEval(`() => scrollY`).Int()
	page.MustReload().MustWaitLoad()
	page.AwaitText("#detail-reading", "21.50")
	page.MustEval(`() => history.back()`)
	page.Await(fmt.Sprintf(`!$("#detail").open && $("#find").value === "sensor-" && %d > 3000 && Math.abs(scrollY - %[1]d) < 200`, place))

	link.Refuse()
	link.Cut()
	page.AwaitText("#uplink", "Down")
	page.AwaitText("#problems", "RabbitMQ")
	g.stop()
	page.AwaitText("#lost", "does not answer")
	page.Await(`scrollY > 3000 && $("#lost").getBoundingClientRect().top >= 0 && $("#devices .state").textContent === "Not known"`)
	page.Photograph("gateway-lost")
}

func TestThePageCommandsOnlyWhatWasMeant(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.allowUsers(pagePassword, "")
	scale := g.plug("mt-sics", "", "")
	scale.Set(message.MustDecimal("1.200"), message.Stable)
	g.start()
	deaf := connect(t, g.mqttAddr, paho.Connect{ClientID: "deaf"})
	deaf.listen("devices/deaf/cmd")
	deaf.send("devices/deaf/raw", `{"weight":1.0}`)
	page := browsertest.Open(t, "http://"+g.pageAddr()+"/")
	openDevice(page, "mt-sics")
	page.Click("#sign-in")
	page.SignIn("guest", pagePassword)
	page.AwaitText("#why-not", "guest may only look")
	page.Click("#close")
	page.Click("#account")
	page.AwaitText("#account", "Sign in")
	page.Click("#account")
	page.SignIn("anna", pagePassword)

	// Neither a click that comes as the buttons appear, nor the second of a double click, acts.
	tooSoon := page.MustEval(`async () => {
		[...document.querySelectorAll("#devices a")].find(link => link.textContent === "mt-sics").click();
		return document.querySelector("[data-word=tare]").matches(":disabled");
	}`)
	if !tooSoon.Bool() {
		t.Error("Tare takes a click at once")
	}
	page.AwaitText("#detail-reading", "1.200 kg")
	page.Await(`!$("[data-word=tare]").matches(":disabled")`)
	page.MustElement("[data-word=tare]").MustHover()
	servertest.Must(t, page.Mouse.Click(proto.InputMouseButtonLeft, 2))
	const whereIsTare = `() => JSON.stringify(document.querySelector("[data-word=tare]").getBoundingClientRect())`
	before := page.MustEval(whereIsTare).Str()

	page.Fill("#order", "A1")
	page.Click("#start-order")
	page.AwaitText("#outcome", "Start order A1: done")
	page.AwaitText("#complete-order", "Complete A1")
	page.Fill("#order", "B2")
	page.Click("#complete-order")
	page.AwaitText("#outcome", "the running order is A1, not B2")
	if now := page.MustEval(whereIsTare).Str(); now != before || scale.Executed(message.CommandTare) > 0 {
		t.Errorf("Tare moved from %s to %s, and ran %d times", before, now, scale.Executed(message.CommandTare))
	}
	page.Fill("#order", "A1")
	page.Click("#complete-order")
	page.AwaitText("#outcome", "Complete order A1: done")

	// A device that does not answer holds up no other.
	openDevice(page, "deaf")
	page.Click("[data-word=zero]")
	page.AwaitText("#outcome", "Zero: waiting")
	openDevice(page, "mt-sics")
	page.Resize(browsertest.SmallPhone)
	page.Click("[data-word=tare]")
	page.AwaitText("#outcome", "Tare: done")
	page.Await(`$("#controls").getBoundingClientRect().bottom < 300 && $("#detail").scrollWidth <= 320`)
	page.Photograph("gateway-commands")
	g.await(message.TypeScaleTared, "mt-sics", 1)

	g.stop()
	page.AwaitText("#detail-reason", "does not answer")
	g.start()
	page.AwaitText("#login-why", "restarts")
	page.Photograph("gateway-signed-out")
}

func TestThePageSaysWhyARemoteUserMustSignInAgain(t *testing.T) {
	t.Parallel()
	g, certificates := newGateway(t), servertest.Certificates(t)
	g.allowUsers(pagePassword, fmt.Sprintf("  tls: {cert_file: %s, key_file: %s}\n", certificates.Server.CertFile, certificates.Server.KeyFile))
	g.keys = "devices: [{id: tank7}]\n"
	g.start()
	page := browsertest.Open(t, "https://"+strings.Replace(g.pageAddr(), "127.0.0.1", browsertest.Host, 1)+"/")
	page.Await(`$("#login").open && $("#login-why").textContent === "" && !$("#main").checkVisibility()`)
	page.SignIn("anna", pagePassword)
	openDevice(page, "tank7")
	page.AwaitText("#detail-reason", "Not heard since the agent started")
	g.stop()
	g.start()
	page.AwaitText("#login-why", "restarts")
	page.Await(`document.title.startsWith("Sign in") && !$("#detail").open && !$("#main").checkVisibility()`)
	page.SignIn("anna", pagePassword)
	page.AwaitText("#detail-name", "tank7")
}

func TestSystem_TheGatewaysPageWorksOverHTTPSFromAnotherMachine(t *testing.T) {
	t.Parallel()
	g, certificates := newGateway(t), servertest.Certificates(t)
	g.httpAddr = browsertest.PageAddr
	g.allowUsers(pagePassword, fmt.Sprintf("  tls: {cert_file: %s, key_file: %s}\n", certificates.Server.CertFile, certificates.Server.KeyFile))
	scale := g.plug("mt-sics", "", "")
	scale.Set(message.MustDecimal("1.200"), message.Stable)
	g.writeConfig()
	network := browsertest.NewNetwork(t, g.vhost.Addr)
	g.process = network.Start(servertest.Build(t, "./cmd/weighbridge"), "run", "--config", g.configPath)
	g.awaitLog("msg=started")

	page := network.Open()
	page.BeRefused("anna", "/api/status", "/metrics")
	g.awaitLog("password from " + browsertest.LaptopIP)
	for i, screen := range []browsertest.Screen{browsertest.Laptop, browsertest.Phone} {
		page.Resize(screen)
		page.Photograph("gateway-login")
		page.SignIn("anna", pagePassword)
		page.AwaitText("#verdict", "All is well")
		page.AwaitText("#uplink", "Up")
		page.AwaitText("#devices", "1.200 kg")
		page.Photograph("gateway-well")
		page.Click("#devices a")
		page.Click("[data-word=tare]")
		page.AwaitText("#outcome", "Tare: done")
		page.AwaitText("#detail-reading", "0.000 kg")
		page.Photograph("gateway-tared")
		g.await(message.TypeScaleTared, "mt-sics", i+1)
		page.Click("[data-word=clear-tare]")
		page.AwaitText("#outcome", "Clear tare: done")
		page.Click("#close")
		page.Click("#account")
		page.Await(`$("#login").open && !$("#main").checkVisibility()`)
	}
	if tares := scale.Executed(message.CommandTare); tares != 2 {
		t.Errorf("the scale was tared %d times", tares)
	}
}

func TestThePageShowsWhatTheWeigherSees(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.keys = "reduce: {disconnect_after: never}\n"
	g.start()
	device := connect(t, g.mqttAddr, paho.Connect{ClientID: "a"})
	at := time.Now().Add(-time.Minute)
	// play sends each weight for a second.
	play := func(stable bool, weights ...string) {
		for _, weight := range weights {
			var samples []string
			for range 20 {
				at = at.Add(50 * time.Millisecond)
				samples = append(samples, fmt.Sprintf(`{"ts":%d,"weight":%s,"unit":"kg","stable":%t,"temperature":21.5}`, at.UnixMilli(), weight, stable))
			}
			device.send("devices/a/raw", "["+strings.Join(samples, ",")+"]")
		}
	}
	play(true, "0.000")
	page := browsertest.Open(t, "http://"+g.pageAddr()+"/")
	openDevice(page, "a")
	page.AwaitText("#plot-title", "weight, in kg")
	play(true, "0.000", "0.000", "12.340", "12.340", "12.340")
	page.Await(`$("#plot").dataset.rests > 0 && $("#plot").dataset.lines == 2`)
	page.AwaitText("#weigher", "a load begins above")
	play(true, "0.000", "0.000")
	page.AwaitText("#weighings", "net 12.340 kg")
	play(false, "3.000", "7.000", "5.000")
	play(true, "0.000", "0.000")
	page.AwaitText("#weighings", "Weighing missed")
	page.AwaitText("#weighings", "weighing.")
	page.Await(`$("#plot").dataset.marks >= 2`)
	page.AwaitText("#frames", "12.340")
	page.Photograph("gateway-device")
	page.Resize(browsertest.Phone)
	page.Await(`$("#plot").width < 390`)
	page.Photograph("gateway-device")

	folder := t.TempDir()
	downloaded := page.Browser().WaitDownload(folder)
	page.Click("#download")
	file := filepath.Join(folder, downloaded().GUID)
	g.expectOutput("12.340", "weigh", file)
	recording, err := os.ReadFile(file)
	servertest.Must(t, err)
	var samples int
	for line := range strings.Lines(string(recording)) {
		var trace status.Trace
		servertest.Must(t, json.Unmarshal([]byte(line), &trace))
		samples += len(trace.Stable)
	}
	if samples != 12*20 || !strings.Contains(string(recording), ",12.340,") {
		t.Errorf("the recording has %d samples with their flags:\n%.500s", samples, recording)
	}

	servertest.Eventually(t, "frames to come too fast for the page", func() bool {
		for range 40 {
			_, err := device.Publish(t.Context(), &paho.Publish{Topic: "devices/a/raw", Payload: []byte(`{"temperature":21.5}`)})
			servertest.Must(t, err)
		}
		return page.MustHas("#frames .skipped")
	})
	page.MustElement("#channel").MustSelect("temperature")
	page.AwaitText("#plot-title", "temperature")
	page.Await(`$("#weigher").textContent === ""`)
}

func openDevice(page *browsertest.Tab, device string) {
	page.MustEval(`hash => { location.hash = hash }`, url.Values{"device": {device}}.Encode())
	page.AwaitText("#detail-name", device)
}
