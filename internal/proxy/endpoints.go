package proxy

import (
	"maps"
	"net/http"
	"strings"

	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/engine/reply"
)

// common lists OpenAI's and Anthropic's endpoints by the end of their paths,
// since servers put them under many prefixes. The first match counts.
var common = [...]struct{ suffix, operation string }{
	{"/v1/chat/completions", reply.Chat},
	{"/chat/completions", reply.Chat},
	{"/v1/completions", reply.TextCompletion},
	{"/completions", reply.TextCompletion},
	{"/v1/embeddings", reply.Embeddings},
	{"/embeddings", reply.Embeddings},
	{"/v1/responses", reply.Chat},
	{"/responses", reply.Chat},
	{"/v1/messages", reply.Chat},
}

// What the engines add to the common formats.
var native, replyFields, requestFields = gather()

func gather() (map[string]string, *reply.Vocabulary, *jsonpick.Paths[asked]) {
	endpoints := map[string]string{}
	var replies []reply.Fields
	requests := []jsonpick.Fields[asked]{{"model": func(a *asked, v jsonpick.Value) { a.model = v.Text() }}}
	for _, e := range Engines {
		maps.Copy(endpoints, e.Replies.Endpoints)
		replies = append(replies, e.Replies.Fields, reply.Keep(func(r *reply.Reply) *reply.Values { return &r.Values }, e.Replies.Keep...))
		requests = append(requests, reply.Keep(func(a *asked) *reply.Values { return &a.values }, e.Replies.KeepAsked...))
	}
	return endpoints, reply.NewVocabulary(replies...), jsonpick.Compile(requests...)
}

// endpoint names a generation or embedding call. It gives "" for other requests.
func endpoint(r *http.Request) (route, operation string) {
	if r.Method != http.MethodPost {
		return "", ""
	}
	if operation, ok := native[r.URL.Path]; ok {
		return r.URL.Path, operation
	}
	for _, e := range common {
		if strings.HasSuffix(r.URL.Path, e.suffix) {
			return e.suffix, e.operation
		}
	}
	return "", ""
}
