// Package browsertest drives our pages in headless Chromium.
package browsertest

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// Host is a name for 127.0.0.1 that a server does not take for its own machine.
const Host = "gw1.test"

// Tab is a page in headless Chromium, which can resolve no name but Host, and so stays on loopback.
type Tab struct {
	t testing.TB
	*rod.Page
	screen Screen

	mu     sync.Mutex
	faults []string
}

// Open starts a browser. The test fails if the page throws, logs, breaks its content policy or loads from elsewhere.
func Open(t testing.TB, address string) *Tab {
	return open(t, newLauncher(servertest.Tool(t, "chromium"), "127.0.0.1"), address)
}

// unneededFeatures draw the browser's own address bar and keep a spare process, for over half of the CPU of a start.
var unneededFeatures = []string{
	"WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "InitialWebUI", "WebUIReloadButton", "PreloadTopChromeWebUI",
	"SpareRendererForSitePerProcess",
}

func newLauncher(program, serverIP string) *launcher.Launcher {
	return launcher.New().Bin(program).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("no-proxy-server").Set("ignore-certificate-errors").Set("disable-gpu").Append("disable-features", unneededFeatures...).
		Set("host-resolver-rules", fmt.Sprintf("MAP %s %s, MAP * ~NOTFOUND, EXCLUDE %[2]s", Host, serverIP))
}

func open(t testing.TB, chromium *launcher.Launcher, address string) *Tab {
	// The launcher's own folder for profiles is one for all users, and belongs to whoever came first.
	profile, err := os.MkdirTemp("", "chromium")
	servertest.Must(t, err)
	endpoint, err := chromium.UserDataDir(profile).Launch()
	servertest.Must(t, err)
	t.Cleanup(chromium.Cleanup)
	t.Cleanup(chromium.Kill)
	browser := rod.New().ControlURL(endpoint).Context(t.Context()).WithPanic(func(fault any) { t.Fatal(fault) }).MustConnect()
	opened := &Tab{t: t, Page: browser.MustPage().Timeout(5 * servertest.Patience)}
	note := func(fault string) {
		opened.mu.Lock()
		defer opened.mu.Unlock()
		opened.faults = append(opened.faults, fault)
	}
	var listening sync.WaitGroup
	t.Cleanup(listening.Wait)
	listening.Go(opened.EachEvent(
		func(e *proto.RuntimeExceptionThrown) { note(e.ExceptionDetails.Exception.Description) },
		func(e *proto.RuntimeConsoleAPICalled) { note(e.Args[0].Description) },
		func(e *proto.LogEntryAdded) {
			if e.Entry.Source == proto.LogLogEntrySourceSecurity {
				note(e.Entry.Text)
			}
		},
		func(e *proto.NetworkRequestWillBeSent) {
			// The browser draws its own date fields with data: images.
			isOurs := strings.HasPrefix(strings.TrimPrefix(e.Request.URL, "blob:"), address)
			if !isOurs && !strings.HasPrefix(e.Request.URL, "data:") {
				note("it loaded " + e.Request.URL)
			}
		},
	))
	opened.Resize(Laptop)
	opened.MustNavigate(address).MustWaitLoad()
	t.Cleanup(opened.expectNoFaults)
	return opened
}

// Screen is a window's size in CSS pixels.
type Screen struct {
	Name          string
	Width, Height int
}

// The screens that the pages are made for.
var (
	Laptop     = Screen{"laptop", 1280, 800}
	Phone      = Screen{"phone", 390, 844}
	SmallPhone = Screen{"small-phone", 320, 640}
)

// Resize gives the window the screen's size.
func (b *Tab) Resize(screen Screen) {
	b.screen = screen
	b.MustSetViewport(screen.Width, screen.Height, 1, screen != Laptop)
}

// holds makes a JavaScript function that tells whether an expression is true.
func holds(expression string) string {
	return `() => { const $ = s => document.querySelector(s), $$ = s => document.querySelectorAll(s); try { return !!(` + expression + `) } catch { return false } }`
}

// TimeToDraw loads an address afresh. By the browser's clock, it gives the time from the start of
// that to the end of the first frame in which the expression is true.
func (b *Tab) TimeToDraw(address, expression string) time.Duration {
	b.MustNavigate("about:blank").MustWaitLoad()
	b.MustNavigate(address)
	milliseconds := b.MustEval(`async () => {
		do await new Promise(requestAnimationFrame); while (!(` + holds(expression) + `)());
		await new Promise(requestAnimationFrame);
		return performance.now();
	}`).Num()
	return time.Duration(milliseconds * float64(time.Millisecond))
}

// Await waits until a JavaScript expression is true. In it, $ finds an element and $$ all of them.
func (b *Tab) Await(expression string) {
	b.t.Helper()
	servertest.Eventually(b.t, expression, func() bool { return b.MustEval(holds(expression)).Bool() })
}

// AwaitText waits until the element can be seen, and holds the text.
func (b *Tab) AwaitText(selector, text string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("$(%q).checkVisibility() && $(%[1]q).textContent.includes(%q)", selector, text))
}

// Click waits until the element takes clicks, and clicks it with the mouse.
func (b *Tab) Click(selector string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("$(%q).checkVisibility() && !$(%[1]q).matches(':disabled')", selector))
	b.MustElement(selector).MustClick()
}

// Fill types over what a field holds.
func (b *Tab) Fill(selector, text string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("$(%q).checkVisibility() && !$(%[1]q).matches(':disabled')", selector))
	b.MustElement(selector).MustSelectAllText().MustInput(text)
}

// SignIn fills in the form, which must be open.
func (b *Tab) SignIn(user, password string) {
	b.t.Helper()
	b.Fill("#user", user)
	b.Fill("#password", password)
	b.Click("#login .primary")
	b.Await(fmt.Sprintf("$('#signed-in').textContent === %q", user))
}

// BeRefused expects the form to sign in, no answer at any of the paths, and a wrong password to fail.
func (b *Tab) BeRefused(user string, paths ...string) {
	b.t.Helper()
	b.Await(`$("#login").open && !$("#main").checkVisibility()`)
	for _, path := range paths {
		status := b.MustEval(`async path => (await fetch(path, {credentials: "omit"})).status`, path).Int()
		if status != http.StatusUnauthorized {
			b.t.Errorf("without a login, %s gives %d", path, status)
		}
	}
	b.Fill("#user", user)
	b.Fill("#password", "wrong")
	b.Click("#login .primary")
	b.AwaitText("#refusal", "Wrong user name or password")
}

// Photograph waits until the page fits the window's width. It then saves what the window shows, if
// WEIGHBRIDGE_TEST_SCREENSHOTS names a folder.
func (b *Tab) Photograph(name string) {
	b.t.Helper()
	b.Await(fmt.Sprint("document.documentElement.scrollWidth <= ", b.screen.Width))
	if folder := os.Getenv("WEIGHBRIDGE_TEST_SCREENSHOTS"); folder != "" {
		b.MustScreenshot(filepath.Join(folder, name+"-"+b.screen.Name+".png"))
	}
}

func (b *Tab) expectNoFaults() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.faults) > 0 {
		b.t.Errorf("the browser reports: %q", b.faults)
	}
}
