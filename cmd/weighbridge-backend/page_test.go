package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/go-rod/rod/lib/proto"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/browsertest"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// The page is opened over HTTPS under another name than localhost, so it needs a login.
func TestTheFleetPageOnALaptopAndAPhone(t *testing.T) {
	t.Parallel()
	config, client := usersAndTLS(t)
	p := newPlants(t, filepath.Join(t.TempDir(), "history.db"), config)
	p.fill()
	served := startServe(t, p.serveArgs...)
	served.url, served.client = strings.Replace(served.url, "http:", "https:", 1), client
	served.await("/api/gateways", `"listening":true`)
	p.reportAll()
	page := browsertest.Open(t, strings.Replace(served.url, "127.0.0.1", browsertest.Host, 1))
	page.AwaitText("#verdict", "Sign in")
	page.SignIn("ann", fleetPassword)

	for _, screen := range []browsertest.Screen{browsertest.Laptop, browsertest.Phone} {
		page.Resize(screen)
		look := func(view string) {
			t.Helper()
			page.Await(`!$('main img') && $('#failure').hidden`)
			page.Await(`$('#verdict').scrollWidth <= $('#verdict').clientWidth`)
			page.Photograph("fleet-" + view)
		}
		open := func(view string) { page.Click(fmt.Sprintf("#views a[href='#view=%s']", view)) }

		open("gateways")
		page.AwaitText("#gateways details:first-child", "Silent")
		page.AwaitText("#verdict", "4 alarms")
		page.AwaitText("#alarms", "north/f-alarm/oven alarm too dry")
		page.AwaitText("#alarms-note", "And 1 more")
		page.AwaitText("#dead", "1 message in invalid")
		page.AwaitText("#holes", "2 messages missing")
		page.Fill("#find-gateway", "c-dev")
		page.Await(`$$('#gateways details').length === 1`)
		page.Click("#gateways summary")
		page.AwaitText("#gateways .about", markup)
		page.AwaitText("#gateways .about", "scale-39: disconnected. Its connection was closed (10 min ago)")
		page.AwaitText("#gateways .about", "And 2 more devices in trouble")
		look("gateway")
		page.Click("#gateways summary")
		open("gateways")
		page.Await(`$$('#gateways details').length === 8`)
		look("gateways")

		open("weighings")
		page.AwaitText("#weighings", "plate: "+markup)
		look("weighings")
		page.Click("#more-weighings")
		page.AwaitText("#weighings-listed", "The latest 200")
		if screen == browsertest.Phone {
			page.Click("#view-weighings summary")
			look("search")
		}
		page.MustElement("#weighings-form select").MustSelect("under")
		page.Click("#weighings-form .primary")
		page.AwaitText("#weighings-listed", "3 weighings")
		page.MustReload().MustWaitLoad()
		page.AwaitText("#weighings", "0.480 kg")

		page.Click("#weighings a")
		page.AwaitText("#order", "Weighings300")
		page.AwaitText("#runs", "1.100 kg")
		page.Await(`$('#order canvas').width > 300`)
		look("order")
		open("orders")
		page.AwaitText("#runs", "486 to 520 g")
		look("orders")

		open("tickets")
		page.AwaitText("#tickets", "24240 kg")
		page.AwaitText("#unpaired", markup)
		look("tickets")

		open("charts")
		page.AwaitText("#channels", "silo")
		look("channels")
		page.Click("#channels a")
		page.Click("#spans a:last-child")
		page.AwaitText("#chart-note", "each day")
		page.MustNavigateBack()
		page.AwaitText("#chart-note", "each minute")
		page.Await(`$$('#curves canvas').length === 2 && $('#curves').textContent.includes('Outflow')`)
		area := page.MustElement("#curves .u-over").MustShape().Box()
		page.Mouse.MustMoveTo(area.X+0.85*area.Width, area.Y+50).MustDown("left")
		servertest.Must(t, page.Mouse.MoveLinear(proto.Point{X: area.X + 0.99*area.Width, Y: area.Y + 50}, 4))
		page.Mouse.MustUp("left")
		page.Await(`location.hash.includes('from=') && !$('#spans [aria-current]') && $('#curves canvas').width > 300`)
		look("chart")
		page.Click("#spans a:nth-child(2)")
		page.AwaitText("#spans [aria-current]", "Hour")
		page.Click("#moves a:nth-child(3)")
		page.Await(`(place => Date.parse(place.get('to')) - Date.parse(place.get('from')))(new URLSearchParams(location.hash)) === 20 * 60000`)
	}

	page.MustEval(`() => { location.hash = 'view=orders&order=T-1' }`)
	page.AwaitText("#order", "Lightest14020 kg")
	page.Await(`$('#order canvas').width > 300`)
	page.Photograph("fleet-order-of-one")

	page.MustEval(`() => { location.hash = 'view=weighings&label=plate' }`)
	page.AwaitText("#failure", "NAME:VALUE")
	page.Click("#view-weighings summary")
	page.Fill("#weighings-form [name=label]", "plate:M-AB 123")
	folder := t.TempDir()
	downloaded := page.Browser().WaitDownload(folder)
	page.Click("#export")
	file, err := os.ReadFile(filepath.Join(folder, downloaded().GUID))
	servertest.Must(t, err)
	if text := string(file); !strings.HasPrefix(text, "\ufeffid") || strings.Count(text, "\n") != 3 {
		t.Errorf("the export is %q", text)
	}

	servertest.Must(t, served.Stop(syscall.SIGTERM))
	page.AwaitText("#lost", "does not answer")
}

func TestSystem_TheFleetPageWorksOverHTTPSFromAnotherMachine(t *testing.T) {
	t.Parallel()
	config, _ := usersAndTLS(t)
	p := newPlants(t, filepath.Join(t.TempDir(), "history.db"), config)
	p.fill()
	network := browsertest.NewNetwork(t, p.brokerAddr)
	served := network.Start(servertest.Build(t, "./cmd/weighbridge-backend"), append([]string{"serve", "--listen", browsertest.PageAddr}, p.serveArgs...)...)
	servertest.Must(t, served.AwaitLog(t.Context(), "listening to the gateways"))
	p.reportAll()

	page := network.Open()
	page.BeRefused("ann", "/api/gateways", "/api/weighings", "/api/weighings.csv")
	servertest.Must(t, served.AwaitLog(t.Context(), "password from "+browsertest.LaptopIP))
	for _, screen := range []browsertest.Screen{browsertest.Laptop, browsertest.Phone} {
		page.Resize(screen)
		page.Photograph("fleet-login")
		page.SignIn("ann", fleetPassword)
		page.Click("#views a[href='#view=gateways']")
		page.AwaitText("#gateways", "north/f-alarm")
		page.AwaitText("#alarms", "too hot")
		page.Click("#views a[href='#view=weighings']")
		page.AwaitText("#weighings", "38200 kg")
		page.Click("#account")
		page.Await(`$("#login").open && !$("#main").checkVisibility()`)
	}
}
