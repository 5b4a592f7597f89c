package website

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// guard turns away other web sites, and sets the headers that every answer has.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		header := out.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		switch {
		case fromAnotherSite(request):
			http.Error(out, "Requests from other web sites are refused.", http.StatusForbidden)
		case s.access().Users == nil && !isLocal(request):
			http.Error(out, "Use localhost or 127.0.0.1. Any other name, or a proxy, needs a password_file.", http.StatusForbidden)
		default:
			request.Body = http.MaxBytesReader(out, request.Body, maxBodyBytes)
			next.ServeHTTP(out, request)
		}
	})
}

// fromAnotherSite believes the browser. Following a link to the page itself is fine.
func fromAnotherSite(request *http.Request) bool {
	switch request.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		origin := request.Header.Get("Origin")
		parsed, err := url.Parse(origin)
		return origin != "" && (err != nil || !strings.EqualFold(parsed.Host, request.Host))
	}
	return request.URL.Path != "/" || request.Header.Get("Sec-Fetch-Mode") != "navigate"
}

// isLocal reports whether a request was made on this machine, and meant for it. A site that has
// pointed its own name at 127.0.0.1 gives itself away by the Host.
func isLocal(request *http.Request) bool {
	return !isProxied(request) && peerOf(request).IsLoopback() && settings.IsLoopback((&url.URL{Host: request.Host}).Hostname())
}

var proxyHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}

// isProxied goes by the version too: a bare proxy_pass of nginx replaces the Host and adds no header, but speaks HTTP/1.0.
func isProxied(request *http.Request) bool {
	return !request.ProtoAtLeast(1, 1) || slices.ContainsFunc(proxyHeaders, func(name string) bool { return request.Header.Get(name) != "" })
}

func peerOf(request *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(request.RemoteAddr)
	return peer.Addr().Unmap()
}
