// Package browsertest drives our pages in headless Chromium.
package browsertest

import (
	"fmt"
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

// Host is a name for 127.0.0.1 that a server does not take for its own machine.
const Host = "gw1.test"

// Tab is a page in headless Chromium, which can resolve no name but Host, and so stays on loopback.
type Tab struct {
	t *testing.T
	*rod.Page

	mu     sync.Mutex
	faults []string
}

// Open starts a browser. The test fails if the page throws, logs, breaks its content policy or loads from elsewhere.
func Open(t *testing.T, address string) *Tab {
	chromium := launcher.New().Bin(servertest.Tool(t, "chromium")).Leakless(false).NoSandbox(true).
		Set("no-proxy-server").Set("ignore-certificate-errors").Set("host-resolver-rules", "MAP "+Host+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	endpoint, err := chromium.Launch()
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
	opened.MustSetViewport(1280, 800, 1, false)
	opened.MustNavigate(address).MustWaitLoad()
	t.Cleanup(opened.expectNoFaults)
	return opened
}

// Await waits until a JavaScript expression is true. In it, $ finds an element and $$ all of them.
func (b *Tab) Await(expression string) {
	b.t.Helper()
	servertest.Eventually(b.t, expression, func() bool {
		return b.MustEval(`() => { const $ = s => document.querySelector(s), $$ = s => document.querySelectorAll(s); try { return !!(` + expression + `) } catch { return false } }`).Bool()
	})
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

// Photograph saves what the window shows, if WEIGHBRIDGE_TEST_SCREENSHOTS names a folder.
func (b *Tab) Photograph(name string) {
	if folder := os.Getenv("WEIGHBRIDGE_TEST_SCREENSHOTS"); folder != "" {
		b.MustScreenshot(filepath.Join(folder, name+".png"))
	}
}

func (b *Tab) expectNoFaults() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.faults) > 0 {
		b.t.Errorf("the browser reports: %q", b.faults)
	}
}
