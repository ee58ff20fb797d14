package inferenceproxyreceiver

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/proxy"
	"github.com/phasetree/phasetree/internal/proxy/report"
	"github.com/phasetree/phasetree/internal/server/target"
)

// Config is the receiver's YAML.
type Config struct {
	// Endpoint is the host:port that clients call.
	Endpoint string `mapstructure:"endpoint"`
	// Upstream is the engine's URL, with no path.
	Upstream string `mapstructure:"upstream"`
	// Engine is detected if empty.
	Engine string `mapstructure:"engine"`
	// Name is the value of phasetree.instance; the upstream's host:port if empty.
	Name string `mapstructure:"name"`
	// AllowedHosts are further names by which clients may call the proxy.
	AllowedHosts []string `mapstructure:"allowed_hosts"`
	// RecordHeaders names the request headers that are put on the request span.
	RecordHeaders []string `mapstructure:"record_headers"`
	// CollectionInterval is how often metrics are sent.
	CollectionInterval time.Duration `mapstructure:"collection_interval"`
	// DrainTimeout is how long running requests may go on at shutdown.
	DrainTimeout time.Duration `mapstructure:"drain_timeout"`

	_ struct{} // Prevents unkeyed literals.
}

var hostPattern = regexp.MustCompile(`^(\*|(\*\.)?[\w-]+(\.[\w-]+)*\.?)$`)

var (
	headerPattern = regexp.MustCompile(`^[\w.-]+$`)
	secretPattern = regexp.MustCompile(`(?i)^((proxy-)?authorization|cookie|(.*-)?api[-_]?key)$`)
)

// Validate reports every fault.
func (c *Config) Validate() error {
	var faults []error
	host, port, err := net.SplitHostPort(c.Endpoint)
	if err != nil {
		faults = append(faults, fmt.Errorf("endpoint %q must be host:port, such as localhost:11435", c.Endpoint))
	}
	if upstream, err := c.upstream(); err != nil {
		faults = append(faults, err)
	} else if upstream.Port() == port && port != "" && (host == upstream.Hostname() || isLocal(host) && isLocal(upstream.Hostname())) {
		faults = append(faults, fmt.Errorf("upstream %q is the proxy's own endpoint %q: give the engine and the proxy different ports", upstream, c.Endpoint))
	}
	if c.Engine != "" && c.engine() == nil {
		var names []string
		for _, e := range choices() {
			names = append(names, e.Name)
		}
		faults = append(faults, fmt.Errorf("engine %q must be one of %s, or left out to be detected", c.Engine, strings.Join(names, ", ")))
	}
	for _, name := range c.AllowedHosts {
		if !hostPattern.MatchString(name) && net.ParseIP(name) == nil {
			faults = append(faults, fmt.Errorf("allowed_hosts entry %q must be a name or address with no scheme or port, such as llm.example.com or *.example.com", name))
		}
	}
	for _, name := range c.RecordHeaders {
		if !headerPattern.MatchString(name) {
			faults = append(faults, fmt.Errorf("record_headers entry %q must be a header's name, such as X-Tenant", name))
		} else if secretPattern.MatchString(name) {
			faults = append(faults, fmt.Errorf("record_headers entry %q would put credentials in traces: have the gateway send the tenant in a header of its own", name))
		}
	}
	if c.CollectionInterval <= 0 {
		faults = append(faults, fmt.Errorf("collection_interval %v must be positive", c.CollectionInterval))
	}
	if c.DrainTimeout < 0 {
		faults = append(faults, fmt.Errorf("drain_timeout %v must not be negative", c.DrainTimeout))
	}
	return errors.Join(faults...)
}

// isLocal reports whether a host is, or includes, the usual loopback address.
func isLocal(host string) bool {
	return slices.Contains([]string{"", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::"}, host)
}

// upstream never quotes the setting in an error, since it may hold a key.
func (c *Config) upstream() (*url.URL, error) {
	u, err := target.ParseEndpoint(c.Upstream)
	switch {
	case strings.Contains(c.Upstream, "@"):
		return nil, errors.New("upstream must hold no user or password: each client's own Authorization header is passed on")
	case err != nil:
		return nil, fmt.Errorf("upstream %w", err)
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "":
		return nil, fmt.Errorf("upstream must have no path or query, because each request keeps its own: use %s://%s", u.Scheme, u.Host)
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host}, nil
}

func choices() []*engine.Engine { return append(slices.Clone(proxy.Engines), report.Other) }

// engine is nil if none is set.
func (c *Config) engine() *engine.Engine {
	for _, e := range choices() {
		if e.Name == c.Engine {
			return e
		}
	}
	return nil
}
