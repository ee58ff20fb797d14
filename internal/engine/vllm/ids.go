package vllm

import "strings"

// idForms are the ways in which each API makes a request id. What follows the
// prefix is the client's X-Request-Id, if it sent one. Where one call can run
// several requests, a separator and an index follow, which the reply's id lacks.
var idForms = [...]struct{ prefix, separator string }{
	{"chatcmpl-", ""},
	{"cmpl-", "-"},
	{"resp_", "_"},
	{"embd-", "-"},
	{"pooling-", "-"},
	{"classify-", "-"},
	{"score-", "-"},
	{"generate-tokens-", ""},
}

const digits = "0123456789"

// clientIDs gives the ids that a request's client holds; none for an unknown form.
func clientIDs(requestID string) (reply, header string) {
	// Older versions put a choice's index in front if n is above 1.
	if rest, ok := strings.CutPrefix(strings.TrimLeft(requestID, digits), "_"); ok {
		requestID = rest
	}
	for _, form := range idForms {
		if !strings.HasPrefix(requestID, form.prefix) {
			continue
		}
		header = requestID[len(form.prefix):]
		if bare := strings.TrimRight(header, digits); form.separator != "" && bare != header && strings.HasSuffix(bare, form.separator) {
			header = strings.TrimSuffix(bare, form.separator)
		}
		return requestID[:len(form.prefix)+len(header)], header
	}
	return "", ""
}

func madeFrom(requestID, clientID string) bool {
	reply, header := clientIDs(requestID)
	return clientID == reply || clientID == header
}
