package inferencereceiver

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/target"
)

const (
	minInterval  = 10 * time.Millisecond
	maxTimeout   = 10 * time.Second // unless one is set
	maxPageBytes = 1 << 30
)

// Config is the receiver's configuration.
type Config struct {
	// OTLP holds the stock OTLP receiver's settings. Unset, its two ports open on
	// localhost if the receiver is in a traces or logs pipeline.
	OTLP configoptional.Optional[otlpreceiver.Config] `mapstructure:"otlp"`
	// OTLPMetrics lets senders' own metrics into the metrics pipelines, under any name and job.
	OTLPMetrics bool `mapstructure:"otlp_metrics"`
	// CollectionInterval is the time between two scrapes of a target.
	CollectionInterval time.Duration `mapstructure:"collection_interval"`
	// EvidenceInterval is the time between two reads of a target whose spans are
	// coming, which emit no metrics; 0 for none.
	EvidenceInterval time.Duration `mapstructure:"evidence_interval"`
	// NativeMetrics also passes on the engine's own series, under their own names.
	NativeMetrics bool           `mapstructure:"native_metrics"`
	Targets       []TargetConfig `mapstructure:"targets"`
	// Kubernetes makes targets of pods.
	Kubernetes configoptional.Optional[KubernetesConfig] `mapstructure:"kubernetes"`
	Shard      ShardConfig                               `mapstructure:"shard"`
	// Scrape holds the HTTP client's settings, for all targets.
	Scrape confighttp.ClientConfig `mapstructure:"scrape"`
	// MaxPageBytes limits a page's size after decompression.
	MaxPageBytes int `mapstructure:"max_page_bytes"`
	// MaxSeries limits a page's samples; each bucket is one.
	MaxSeries int `mapstructure:"max_series"`
}

// TargetConfig is one server. Only its endpoint is required.
type TargetConfig struct {
	// Endpoint is its address. With no path, the engines' usual ones are tried.
	Endpoint string `mapstructure:"endpoint"`
	// Name is the value of phasetree.instance; host:port by default.
	Name   string `mapstructure:"name"`
	Engine string `mapstructure:"engine"`
	Model  string `mapstructure:"model"`
	Role   string `mapstructure:"role"`
}

// KubernetesConfig selects pods.
type KubernetesConfig struct {
	// Namespaces is empty for all of them.
	Namespaces []string `mapstructure:"namespaces"`
	// Selector is a label selector, as for kubectl.
	Selector string `mapstructure:"selector"`
	// Port is the one to scrape; 0 to find each pod's.
	Port int `mapstructure:"port"`
	// Scheme is http or https; empty to find each pod's.
	Scheme string `mapstructure:"scheme"`
}

// ShardConfig shares the targets among replicas that are otherwise set up alike.
type ShardConfig struct {
	Index int `mapstructure:"index"`
	Count int `mapstructure:"count"`
	// Group names the replicas in their telemetry, so that an alert can count them.
	Group string `mapstructure:"group"`
	// ReadinessEndpoint serves a readiness probe, which fails for a moment when
	// a replica has too many senders. Empty leaves senders where they are.
	ReadinessEndpoint string `mapstructure:"readiness_endpoint"`
	// Peers is a DNS name with the address of each replica.
	Peers string `mapstructure:"peers"`
}

// Validate reports the faults that are not those of one section.
func (c *Config) Validate() error {
	var errs []error
	if c.CollectionInterval < minInterval {
		errs = append(errs, fmt.Errorf("collection_interval is %v, but must be at least %v", c.CollectionInterval, minInterval))
	}
	if c.EvidenceInterval != 0 && c.EvidenceInterval < minInterval {
		errs = append(errs, fmt.Errorf("evidence_interval is %v, but must be at least %v, or 0 to read pages only for their metrics", c.EvidenceInterval, minInterval))
	}
	if c.Scrape.Timeout < 0 || c.Scrape.Timeout > max(c.CollectionInterval, 0) {
		errs = append(errs, fmt.Errorf("scrape::timeout is %v, but must be from 0 to the collection_interval of %v", c.Scrape.Timeout, c.CollectionInterval))
	}
	if c.Scrape.Endpoint != "" {
		errs = append(errs, errors.New("scrape::endpoint is not used: list the servers under targets"))
	}
	if c.Scrape.Compression.IsCompressed() {
		errs = append(errs, errors.New("scrape::compression is for request bodies, and a scrape has none: leave it out, gzip replies are read anyway"))
	}
	if c.MaxPageBytes < 1 || c.MaxPageBytes > maxPageBytes {
		errs = append(errs, fmt.Errorf("max_page_bytes is %d, but must be from 1 to %d", c.MaxPageBytes, maxPageBytes))
	}
	if c.MaxSeries < 1 || c.MaxSeries > maxPageBytes {
		errs = append(errs, fmt.Errorf("max_series is %d, but must be from 1 to %d", c.MaxSeries, maxPageBytes))
	}
	named := map[string]int{}
	for i := range c.Targets {
		t, err := c.Targets[i].target()
		if err != nil {
			continue // its own Validate reports that
		}
		if first, taken := named[t.ID()]; taken {
			errs = append(errs, fmt.Errorf("targets %d and %d are both called %q: give each a name of its own", first, i, t.ID()))
		}
		named[t.ID()] = i
	}
	return errors.Join(errs...)
}

func (c *Config) timeout() time.Duration {
	if c.Scrape.Timeout > 0 {
		return c.Scrape.Timeout
	}
	return min(c.CollectionInterval, maxTimeout)
}

// Validate checks the endpoint, engine and role.
func (c *TargetConfig) Validate() error {
	_, err := c.target()
	return err
}

func (c *TargetConfig) target() (target.Target, error) {
	var errs []error
	address, err := target.ParseEndpoint(c.Endpoint)
	if err != nil {
		errs = append(errs, fmt.Errorf("endpoint %w", err))
	}
	e := all.ByName(c.Engine)
	switch {
	case c.Engine != "" && e == nil:
		names := all.Names(func(e *engine.Engine) bool { return e.Metrics != nil })
		errs = append(errs, fmt.Errorf("engine is %q, but must be one of %s, or left out", c.Engine, strings.Join(names, ", ")))
	case e != nil && e.Metrics == nil:
		errs = append(errs, fmt.Errorf("engine is %q, which has no metrics page: use the inference_proxy receiver", c.Engine))
	}
	role, ok := phase.ParseRole(c.Role)
	if !ok && c.Role != "" {
		errs = append(errs, fmt.Errorf("role is %q, but must be unified, prefill or decode, or left out", c.Role))
	}
	return target.Target{URL: address, Name: c.Name, Engine: e, Model: c.Model, Role: role}, errors.Join(errs...)
}

// Validate checks the namespaces, selector, scheme and port.
func (c KubernetesConfig) Validate() error {
	var errs []error
	for _, namespace := range c.Namespaces {
		if faults := validation.IsDNS1123Label(namespace); len(faults) > 0 {
			errs = append(errs, fmt.Errorf("namespaces has %q: %s", namespace, faults[0]))
		}
	}
	if _, err := labels.Parse(c.Selector); err != nil {
		errs = append(errs, fmt.Errorf("selector is %q, but must be a label selector such as app=vllm: %w", c.Selector, err))
	}
	if c.Scheme != "" && c.Scheme != "http" && c.Scheme != "https" {
		errs = append(errs, fmt.Errorf("scheme is %q, but must be http or https, or left out to find each pod's", c.Scheme))
	}
	if c.Port < 0 || c.Port > math.MaxUint16 {
		errs = append(errs, fmt.Errorf("port is %d, but must be from 1 to 65535, or 0 to find each pod's", c.Port))
	}
	return errors.Join(errs...)
}

// Validate checks that the index is one of the count, and that spreading has what it needs.
func (c ShardConfig) Validate() error {
	if c.Index < 0 || c.Index >= c.Count {
		return fmt.Errorf("index is %d and count is %d, but count must be at least 1, and index from 0 to count - 1", c.Index, c.Count)
	}
	if (c.ReadinessEndpoint == "") != (c.Peers == "") {
		return errors.New("readiness_endpoint and peers need each other: set both, or neither")
	}
	return nil
}
