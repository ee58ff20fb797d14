package proxy

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// hosts lists the names by which the proxy may be called; "*" at the start of
// one stands for any text.
//
// An engine on loopback refuses foreign names, so that a web page cannot reach
// it by DNS rebinding. It sees only its own name from us, so the check is ours.
type hosts []string

func newHosts(allowed []string) hosts {
	// No public DNS server can answer for these.
	h := hosts{"", "localhost", "*.localhost", "*.local", "*.internal"}
	if name, err := os.Hostname(); err == nil {
		h = append(h, name)
	}
	h = append(h, allowed...)
	for i := range h {
		h[i] = strings.ToLower(h[i])
	}
	return h
}

func (h hosts) allow(r *http.Request) bool {
	name := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if ip, err := netip.ParseAddr(name); err == nil {
		own, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if ip.IsLoopback() || ip.IsPrivate() || ip.IsUnspecified() || (own != nil && own.AddrPort().Addr().Unmap() == ip) {
			return true
		}
	}
	return slices.ContainsFunc(h, func(pattern string) bool {
		suffix, wild := strings.CutPrefix(pattern, "*")
		return name == pattern || (wild && strings.HasSuffix(name, suffix))
	})
}
