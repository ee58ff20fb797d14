package directory

import (
	"net/netip"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/server/history"
)

// PagesOf is Stamp for spans that another collector has stamped already. This
// one then reads the pages of their servers, as if it had got them itself.
func PagesOf(batch ptrace.Traces) history.Pages {
	for _, resource := range batch.ResourceSpans().All() {
		// By now, any other clue may lead to another server.
		if !instance.Of(resource.Resource().Attributes()).Known() {
			return nil
		}
	}
	for x := range shared.Range {
		if pages := x.(*Index).Stamp(batch, netip.Addr{}, func(*engine.Engine, Result) {}); pages != nil {
			return pages
		}
	}
	return nil
}
