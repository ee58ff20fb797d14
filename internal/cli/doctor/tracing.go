package doctor

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/proxy"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

const byProxy = "on: this is the collector's inference_proxy receiver, which traces the requests that it passes on"

// phases says what an engine's requests can be split into, and whether they are.
func (v *visit) phases(ctx context.Context, e *engine.Engine) {
	var kinds []string
	for _, kind := range e.Setup.Phases {
		kinds = append(kinds, kind.String())
	}
	v.add("phases", strings.Join(kinds, ", ")+" ("+e.Setup.Limit+")")
	base := url.URL{Scheme: v.address.Scheme, Host: v.address.Host}
	steps := v.tracingSteps(e, terminal.Text(base.String()))
	switch {
	case v.isProxy(ctx):
		v.add("tracing", byProxy)
	case needsProxy(e):
		v.add("tracing", steps...)
	case v.matches(ctx, e.Setup.Untraced):
		v.problem("its tracing is off, so its requests get no phases", steps...)
	case v.matches(ctx, e.Setup.Traced):
		v.add("tracing", "on; the collector's metrics page shows whether the traces arrive")
	default:
		v.add("tracing", slices.Insert(steps, 0, "cannot tell from here; the collector's metrics page shows it. To turn it on:")...)
	}
	if e.Replies != nil {
		var names []string
		for _, def := range e.Replies.Lacks {
			names = append(names, def.Name)
		}
		v.add("by proxy", names...)
	}
}

func (v *visit) isProxy(ctx context.Context) (found bool) {
	v.get(ctx, proxy.IdentityPath, func(body []byte) { found = string(body) == proxy.Identity })
	return found
}

// needsProxy reports whether an engine has no traces of its own.
func needsProxy(e *engine.Engine) bool { return len(e.Setup.Tracing) == 0 }

// tracingSteps lists the steps that give an engine's requests their phases.
func (d *Doctor) tracingSteps(e *engine.Engine, address string) []string {
	if needsProxy(e) {
		return []string{
			e.Title + " sends no traces, so its clients must go through the inference_proxy receiver:",
			"make run PROXY=" + address,
		}
	}
	steps := slices.Clone(e.Setup.Tracing)
	for i, step := range steps {
		steps[i] = strings.ReplaceAll(step, engine.CollectorHost, d.CollectorHost)
	}
	return steps
}

// namingStep says how to make a server's spans name its target.
func namingStep(e *engine.Engine, name string) string {
	step := cmp.Or(e.Setup.Naming, "OTEL_RESOURCE_ATTRIBUTES="+attr.Instance+"="+engine.TargetName+" in its environment")
	return strings.ReplaceAll(step, engine.TargetName, name)
}
