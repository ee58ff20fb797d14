package directory

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
)

// shared holds the indexes of the running receivers. Records from files pass no
// receiver of ours, and the Collector gives a connector no way to reach one.
var shared sync.Map // of *Index

// Share lets StampRecords use the index, until stop is called.
func (x *Index) Share() (stop func()) {
	shared.Store(x, nil)
	return func() { shared.Delete(x) }
}

// StampRecords is Stamp for a resource of an engine's records. Those that have
// no sender, as from a file, are of the engine's server if it has only one.
func StampRecords(resource ptrace.ResourceSpans, sender netip.Addr, e *engine.Engine) {
	var found []*Server
	for key := range shared.Range {
		x := key.(*Index)
		if server, result := x.find(resource, sender, e); result == Joined {
			found = append(found, server)
		} else if !sender.IsValid() {
			found = append(found, x.serversOf(e, claimOf(resource.Resource().Attributes()))...)
		}
	}
	if len(found) == 1 {
		found[0].stamp(resource.Resource().Attributes(), e)
	}
}

func (x *Index) serversOf(e *engine.Engine, c claim) (servers []*Server) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, s := range x.byID {
		if s.Engine == e && s.sends(e, clue{}) && !s.contradicts(c, true) && (c.instance == "" || c.instance == s.Target.Instance()) {
			servers = append(servers, s)
		}
	}
	return servers
}

// Sender is the address that an export came from. It is invalid for a Unix socket or a file.
func Sender(ctx context.Context) netip.Addr {
	var ip net.IP
	switch address := client.FromContext(ctx).Addr.(type) {
	case *net.IPAddr: // HTTP
		ip = address.IP
	case *net.TCPAddr: // gRPC
		ip = address.IP
	}
	address, _ := netip.AddrFromSlice(ip)
	return address
}
