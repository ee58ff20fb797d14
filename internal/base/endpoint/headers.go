package endpoint

import (
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// ParseHeaders reads the values of a --header flag: NAME=VALUE, or NAME: VALUE
// as curl has it. Its errors quote none of them.
func ParseHeaders(flags []string) (http.Header, error) {
	headers := http.Header{}
	for i, flag := range flags {
		at := strings.IndexAny(flag, "=:")
		if at < 0 || !httpguts.ValidHeaderFieldName(flag[:at]) || !httpguts.ValidHeaderFieldValue(flag[at+1:]) {
			return nil, fmt.Errorf("--header number %d must be NAME=VALUE, on one line", i+1)
		}
		headers.Add(flag[:at], strings.TrimSpace(flag[at+1:]))
	}
	return headers, nil
}
