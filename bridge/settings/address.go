package settings

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// CheckListen checks an address to listen on, and reports whether only this machine can reach it.
func CheckListen(address string) (loopback bool, err error) {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return false, fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:1883", address)
	}
	return IsLoopback(host), nil
}

// IsLoopback reports whether host, a name or an IP address, always means this machine.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && ip.IsLoopback())
}
