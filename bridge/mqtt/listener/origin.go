package listener

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// fileOrigin is how the config names pages that are opened from a file.
const fileOrigin = "file"

// WebSocket is a third address, for MQTT over WebSocket.
type WebSocket struct {
	// Listen is empty for no WebSocket.
	Listen string `yaml:"listen"`
	// TLS makes it wss://, with the files of Config.TLS.
	TLS bool `yaml:"tls"`
	// Origins are where the pages that may connect come from, such as https://mes.example.com, or file.
	Origins []string `yaml:"origins"`
}

// Validate checks the origins.
func (w WebSocket) Validate() error {
	if w.Listen == "" && (w.TLS || len(w.Origins) > 0) {
		return errors.New("listen: WebSocket needs an address of its own, such as 0.0.0.0:9001")
	}
	for i, origin := range w.Origins {
		if nameOfOrigin(origin) == "" {
			return fmt.Errorf("origins[%d]: %.100q must look like https://host or http://host:8080, with no path or wildcard, or be the word file", i, origin)
		}
	}
	return nil
}

// allows reports whether a client that sends these Origin and Host headers may connect. Only browsers
// send an origin. A page from the host itself needs no listing, unless that host is a name, as any
// site can point a name of its own at us.
func (w WebSocket) allows(origin, host string) bool {
	name := nameOfOrigin(origin)
	if name == "" {
		return origin == ""
	}
	if slices.ContainsFunc(w.Origins, func(listed string) bool { return nameOfOrigin(listed) == name }) {
		return true
	}
	_, pageHost, _ := strings.Cut(name, "://")
	asked := withoutPort(strings.ToLower(host))
	_, err := netip.ParseAddr(asked)
	return withoutPort(pageHost) == asked && (err == nil || asked == "localhost")
}

func withoutPort(host string) string { return (&url.URL{Host: host}).Hostname() }

// nameOfOrigin gives each origin one spelling, or "" if it is none.
func nameOfOrigin(origin string) string {
	origin = strings.ToLower(origin)
	if origin == fileOrigin || origin == "file://" || origin == "null" {
		return fileOrigin
	}
	page, err := url.Parse(strings.TrimSuffix(origin, "/"))
	if err != nil || page.Scheme == "" || page.Host == "" || page.Path != "" || strings.ContainsAny(origin, "*?#@") {
		return ""
	}
	usualPort := map[string]string{"http": ":80", "https": ":443"}[page.Scheme]
	return page.Scheme + "://" + strings.TrimSuffix(page.Host, usualPort)
}
