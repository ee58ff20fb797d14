package endpoint

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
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

// Hide takes what may be a key in an address or its headers out of a message,
// and shortens it. Servers repeat the key that they refuse.
func Hide(message string, u *url.URL, headers http.Header) string {
	password, _ := u.User.Password()
	secrets := []string{u.User.Username(), password, u.RawQuery}
	if u.User != nil {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	}
	for _, values := range []map[string][]string{headers, u.Query()} {
		for _, list := range values {
			for _, value := range list {
				secrets = append(secrets, value, url.QueryEscape(value), value[strings.LastIndexByte(value, ' ')+1:])
			}
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, secret := range secrets {
		// Hiding a tenant called "1" would only garble the message.
		if len(secret) >= 4 {
			message = strings.ReplaceAll(message, secret, "[hidden]")
		}
	}
	return message[:min(len(message), 500)]
}
