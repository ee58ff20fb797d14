package backend

import (
	"errors"
	"fmt"
	"net/http"
)

// SameHost fails a request that is redirected to another host, since the
// Collector's clients add their headers and credentials wherever they go. It
// also fails one that would become a GET, and so succeed without its data.
type SameHost struct{ Next http.RoundTripper }

// RoundTrip implements http.RoundTripper.
func (s SameHost) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.Next.RoundTrip(request)
	if err != nil || response.StatusCode/100 != 3 {
		return response, err
	}
	keepsMethod := request.Method == http.MethodGet || response.StatusCode == http.StatusTemporaryRedirect || response.StatusCode == http.StatusPermanentRedirect
	to, err := request.URL.Parse(response.Header.Get("Location"))
	if err == nil && keepsMethod && to.Scheme == request.URL.Scheme && to.Host == request.URL.Host {
		return response, nil
	}
	return nil, errors.Join(fmt.Errorf("%s is not followed to another host, or as a GET: set the endpoint to the backend's own address", response.Status), response.Body.Close())
}
