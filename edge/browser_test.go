package edge_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// tab is a page in headless Chromium, which can resolve no name but gw1.test, and so stays on loopback.
type tab struct {
	t *testing.T
	*rod.Page

	mu     sync.Mutex
	faults []string
}

func openTab(t *testing.T, address string) *tab {
	chromium := launcher.New().Bin(servertest.Tool(t, "chromium")).Leakless(false).NoSandbox(true).
		Set("no-proxy-server").Set("ignore-certificate-errors").Set("host-resolver-rules", "MAP gw1.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	endpoint, err := chromium.Launch()
	servertest.Must(t, err)
	t.Cleanup(chromium.Cleanup)
	t.Cleanup(chromium.Kill)
	browser := rod.New().ControlURL(endpoint).Context(t.Context()).WithPanic(func(fault any) { t.Fatal(fault) }).MustConnect()
	opened := &tab{t: t, Page: browser.MustPage().Timeout(5 * servertest.Patience)}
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
			if !strings.HasPrefix(strings.TrimPrefix(e.Request.URL, "blob:"), address) {
				note("it loaded " + e.Request.URL)
			}
		},
	))
	opened.MustSetViewport(1280, 800, 1, false)
	opened.MustNavigate(address).MustWaitLoad()
	t.Cleanup(opened.expectNoFaults)
	return opened
}

// await waits until a JavaScript expression is true. In it, $ finds an element and $$ all of them.
func (b *tab) await(expression string) {
	b.t.Helper()
	servertest.Eventually(b.t, expression, func() bool {
		return b.MustEval(`() => { const $ = s => document.querySelector(s), $$ = s => document.querySelectorAll(s); try { return !!(` + expression + `) } catch { return false } }`).Bool()
	})
}

func (b *tab) awaitText(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("$(%q).checkVisibility() && $(%[1]q).textContent.includes(%q)", selector, text))
}

// click waits until the element takes clicks, and clicks it with the mouse.
func (b *tab) click(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("$(%q).checkVisibility() && !$(%[1]q).matches(':disabled')", selector))
	b.MustElement(selector).MustClick()
}

func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("$(%q).checkVisibility() && !$(%[1]q).matches(':disabled')", selector))
	b.MustElement(selector).MustSelectAllText().MustInput(text)
}

func (b *tab) signIn(user string) {
	b.t.Helper()
	b.fill("#user", user)
	b.fill("#password", pagePassword)
	b.click("#login .primary")
	b.await(fmt.Sprintf("$('#signed-in').textContent === %q", user))
}

func (b *tab) open(device string) {
	b.t.Helper()
	b.MustEval(`hash => { location.hash = hash }`, url.Values{"device": {device}}.Encode())
	b.awaitText("#detail-name", device)
}

// photograph saves what the window shows, if WEIGHBRIDGE_TEST_SCREENSHOTS names a folder.
func (b *tab) photograph(name string) {
	if folder := os.Getenv("WEIGHBRIDGE_TEST_SCREENSHOTS"); folder != "" {
		b.MustScreenshot(filepath.Join(folder, name+".png"))
	}
}

func (b *tab) expectNoFaults() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.faults) > 0 {
		b.t.Errorf("the browser reports: %q", b.faults)
	}
}
