package directory

import (
	"net/netip"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/target"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

func static(name, ip, engine string) *Server {
	address := netip.MustParseAddr(ip)
	return &Server{
		Target:    target.Target{Name: name, URL: url.URL{Host: netip.AddrPortFrom(address, 8000).String()}},
		Addresses: []netip.Addr{address}, Engine: all.ByName(engine),
	}
}

func pod(namespace, name, ip, engine string) *Server {
	s := static("", ip, engine)
	s.Target.Pod = target.Pod{Namespace: namespace, Name: name, UID: "uid-" + ip, Node: "node"}
	return s
}

func indexOf(servers ...*Server) *Index {
	x := NewIndex()
	for _, s := range servers {
		x.Put(s)
	}
	return x
}

func stamp(x *Index, batch ptrace.Traces, sender string) (resource map[string]any, results []Result) {
	address, _ := netip.ParseAddr(sender)
	x.Stamp(batch, address, func(_ *engine.Engine, r Result) { results = append(results, r) })
	return batch.ResourceSpans().At(0).Resource().Attributes().AsRaw(), results
}

func TestMatching(t *testing.T) {
	worker, onHost := static("worker", "10.1.0.5", "dynamo"), pod("llm", "on-host", "10.2.0.1", "")
	worker.Hosts, onHost.Target.Pod.HostNetwork = true, true
	x := indexOf(
		static("laptop", "127.0.0.1", "vllm"), static("neighbour", "127.0.0.1", "sglang"), static("dead", "127.0.0.1", ""),
		static("p", "10.1.0.1", "vllm"), static("d", "10.1.0.1", "vllm"),
		static("", "10.1.0.2", "vllm"), static("tgi", "10.1.0.3", "tgi"), static("silent", "10.1.0.4", ""),
		worker, static("frontend", "10.1.0.5", "dynamo"), onHost,
		pod("llm", "chat-0", "10.0.0.1", "vllm"), pod("test", "chat-0", "10.0.0.2", "vllm"), pod("llm", "starting", "10.0.0.3", ""),
	)
	const agent = "10.9.9.9"
	for name, c := range map[string]struct {
		sender   string
		resource []string
		want     string // the server's ID, or the result
	}{
		"one engine on localhost":         {"127.0.0.1", nil, "laptop"},
		"over IPv6":                       {"::1", nil, "laptop"},
		"mapped address":                  {"::ffff:10.0.0.1", nil, "llm.chat-0"},
		"other loopback address":          {"127.0.0.2", nil, string(Unknown)},
		"no sender":                       {"", nil, string(Unknown)},
		"two engines on a host":           {"10.1.0.1", nil, string(Ambiguous)},
		"one of them says its name":       {"10.1.0.1", []string{attr.Instance, "d"}, "d"},
		"says the name of no target":      {"127.0.0.1", []string{attr.Instance, "other"}, string(Unknown)},
		"names a target that has no name": {"10.1.0.2", []string{attr.Instance, "mine"}, "10.1.0.2:8000"},
		"host of another engine":          {"10.1.0.3", nil, string(Unknown)},
		"host of an unknown engine":       {"10.1.0.4", nil, string(Unknown)},
		"named, of an unknown engine":     {agent, []string{attr.Instance, "silent"}, "silent"},
		"Dynamo's worker":                 {"10.1.0.5", nil, "worker"},
		"pod without a page":              {"10.0.0.3", nil, "llm.starting"},
		"such a pod on the host network":  {"10.2.0.1", nil, string(Unknown)},
		"agent gives the uid":             {agent, []string{attr.PodUID, "uid-10.0.0.2"}, "test.chat-0"},
		"agent gives the address":         {agent, []string{attr.PodIP, "10.0.0.2"}, "test.chat-0"},
		"agent gives name and namespace":  {agent, []string{attr.PodName, "chat-0", attr.Namespace, "test"}, "test.chat-0"},
		"name is in two namespaces":       {agent, []string{attr.Instance, "chat-0"}, string(Ambiguous)},
		"sender tells the two apart":      {"10.0.0.2", []string{attr.Instance, "chat-0"}, "test.chat-0"},
		"resource goes before sender":     {"10.0.0.1", []string{attr.PodUID, "uid-10.0.0.2"}, "test.chat-0"},
		"earlier pod at that address":     {"10.0.0.1", []string{attr.PodUID, "gone"}, string(Unknown)},
		"agent beside a target":           {"127.0.0.1", []string{attr.PodIP, "10.7.7.7"}, string(Unknown)},
		"sidecar":                         {"127.0.0.1", []string{attr.PodName, "any"}, "laptop"},
	} {
		t.Run(name, func(t *testing.T) {
			batch := testbed.VLLMRequest(c.resource...)
			resource, results := stamp(x, batch, c.sender)
			require.Len(t, results, 1)
			if results[0] == Joined {
				assert.Equal(t, c.want, resource[attr.ServiceInstanceID])
				return
			}
			assert.Equal(t, c.want, string(results[0]))
			assert.Equal(t, testbed.VLLMRequest(c.resource...), batch)
		})
	}
}

func TestWhatIsAdded(t *testing.T) {
	s := pod("llm", "chat-0", "10.0.0.1", "vllm")
	s.Model, s.Role = "m", phase.RoleDecode
	x := indexOf(s)
	resource, _ := stamp(x, testbed.VLLMRequest(attr.ServiceName, "unknown_service:python"), "10.0.0.1")
	assert.Equal(t, map[string]any{
		"service.name": "vllm", "service.instance.id": "llm.chat-0", "phasetree.instance": "chat-0",
		"gen_ai.request.model": "m", "phasetree.role": "decode",
		"k8s.namespace.name": "llm", "k8s.pod.name": "chat-0", "k8s.pod.uid": "uid-10.0.0.1", "k8s.node.name": "node",
	}, resource)

	resource, _ = stamp(x, testbed.VLLMRequest(attr.ServiceName, "chat", attr.Model, "own", attr.Role, "unified"), "10.0.0.1")
	assert.Subset(t, resource, map[string]any{attr.ServiceName: "chat", attr.Model: "own", attr.Role: "unified", attr.Instance: "chat-0"})
}

func TestAnApplicationOnTheSameHostIsLeftAlone(t *testing.T) {
	batch := ptrace.NewTraces()
	batch.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans().AppendEmpty().SetName("GET /")
	resource, results := stamp(indexOf(static("laptop", "127.0.0.1", "vllm")), batch, "127.0.0.1")
	assert.Empty(t, resource)
	assert.Empty(t, results)
}

func TestIndexForgets(t *testing.T) {
	x := indexOf(pod("llm", "a", "10.0.0.1", "vllm"), pod("llm", "a", "10.0.0.2", "vllm"))
	_, results := stamp(x, testbed.VLLMRequest(), "10.0.0.1")
	assert.Equal(t, []Result{Unknown}, results)
	x.Remove("llm.a")
	assert.Empty(t, x.byID)
	assert.Empty(t, x.byClue)
}

func BenchmarkStamp(b *testing.B) {
	x, sender := NewIndex(), netip.Addr{}
	for i := range 2000 {
		sender = netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})
		x.Put(pod("llm", sender.String(), sender.String(), "vllm"))
	}
	batch := testbed.VLLMRequest()
	b.ReportAllocs()
	for b.Loop() {
		batch.ResourceSpans().At(0).Resource().Attributes().Clear()
		x.Stamp(batch, sender, func(*engine.Engine, Result) {})
	}
}

func TestTwoServersOnOneHostAreToldApartByWhatSpansAndPagesSay(t *testing.T) {
	prefill, decode := static("p", "127.0.0.1", "sglang"), static("d", "127.0.0.1", "sglang")
	prefill.Role, decode.Role = phase.RolePrefill, phase.RoleDecode
	const process = "0b7e6e8c-3f0e-4c55-9d0c-2f7d3c8a1b11"
	spanNamed := func(name string) ptrace.Traces {
		td := ptrace.NewTraces()
		resource := td.ResourceSpans().AppendEmpty()
		resource.Resource().Attributes().PutStr(attr.ServiceInstanceID, process)
		scope := resource.ScopeSpans().AppendEmpty()
		scope.Scope().SetName("sglang server")
		scope.Spans().AppendEmpty().SetName(name)
		return td
	}
	x := indexOf(prefill, decode)
	_, results := stamp(x, spanNamed("decode_loop"), "127.0.0.1")
	assert.Equal(t, []Result{Ambiguous}, results)
	for _, name := range []string{"decode Req 8b04003a", "decode_loop"} {
		resource, _ := stamp(x, spanNamed(name), "127.0.0.1")
		assert.Subset(t, resource, map[string]any{attr.Instance: "d", attr.ServiceInstanceID: "d"}, name)
	}
	_, results = stamp(indexOf(prefill), spanNamed("decode Req 8b04003a"), "127.0.0.1")
	assert.Equal(t, []Result{Unknown}, results, "the only target is the other server")

	small, large := static("small", "127.0.0.1", "vllm"), static("large", "127.0.0.1", "vllm")
	small.Model, large.Model = "8b", "70b"
	resource, _ := stamp(indexOf(small, large), testbed.VLLMRequest(attr.Model, "70b"), "127.0.0.1")
	assert.Equal(t, "large", resource[attr.Instance])
	resource, _ = stamp(indexOf(small, large), testbed.VLLMRequest(attr.ServiceInstanceID, "small"), "127.0.0.1")
	assert.Equal(t, "8b", resource[attr.Model])
}

func TestOnlyAnEngineThatCanSetNothingElseIsFoundByItsServiceName(t *testing.T) {
	x := indexOf(static("chat", "10.0.0.1", "tgi"), static("vllm", "10.0.0.2", "vllm"))
	batch := workload.Spec{Engine: "tgi", Requests: 1, Tokens: 2}.Batches(100)[0]
	batch.ResourceSpans().At(0).Resource().Attributes().Clear()
	batch.ResourceSpans().At(0).Resource().Attributes().PutStr(attr.ServiceName, "chat")
	_, results := stamp(x, batch, "172.17.0.1")
	assert.Equal(t, []Result{Joined}, results)
	_, results = stamp(x, testbed.VLLMRequest(attr.ServiceName, "vllm"), "172.17.0.1")
	assert.Equal(t, []Result{Unknown}, results)
}
