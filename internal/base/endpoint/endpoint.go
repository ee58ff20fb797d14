// Package endpoint reads and shows the HTTP addresses that users give, which
// may hold a key.
package endpoint

import (
	"errors"
	"net/url"
	"strings"
)

// Parse reads an http or https address, whose scheme may be left out. Its
// errors complete a sentence about the setting, and never quote the address.
func Parse(address string) (*url.URL, error) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("must be an http or https address, such as http://localhost:8000")
	}
	// One of these characters ends the host early, so that the start of the key
	// would be taken for it, and be logged and looked up.
	name, _, _ := strings.Cut(u.RawQuery, "=")
	if strings.Contains(u.EscapedPath()+name+u.EscapedFragment(), "@") {
		return nil, errors.New("must have any /, ? or # in its user and password written as %2F, %3F or %23")
	}
	return u, nil
}

// Redact is the address for a log or a message: without its user, password,
// query and fragment. url.URL.Redacted hides only the password.
func Redact(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}
