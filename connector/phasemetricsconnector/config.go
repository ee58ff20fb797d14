package phasemetricsconnector

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/phasetree/phasetree/internal/model/attr"
)

const minInterval, minObjective = 10 * time.Millisecond, 100 * time.Microsecond

// Config is the connector's configuration.
type Config struct {
	// Interval is the time between exports.
	Interval time.Duration `mapstructure:"interval"`
	// MaxSeries is where new servers and models start to share one overflow series.
	MaxSeries int `mapstructure:"max_series"`
	// Expiry is how long a server's series outlive its last request.
	Expiry time.Duration `mapstructure:"expiry"`
	// Dimensions are attributes of the request span, or of its resource, that become labels.
	Dimensions []string `mapstructure:"dimensions"`
	// Objectives are what requests are counted against.
	Objectives Objectives `mapstructure:"objectives"`
}

// Objectives are the longest latencies that count as met. Zero means none.
type Objectives struct {
	TTFT time.Duration `mapstructure:"ttft"`
	TPOT time.Duration `mapstructure:"tpot"`
}

// ownLabels are on the series already, or are added on the way to Prometheus.
var ownLabels = []string{
	attr.Engine, attr.Instance, attr.Namespace, attr.Model, attr.Role, attr.Proxied, attr.Phase, attr.Timing,
	attr.Cause, attr.Objective, attr.Met, "otel.metric.overflow", "le", "job", "instance",
}

// notInLabel matches what Prometheus replaces in a label's name.
var notInLabel = regexp.MustCompile(`[^a-zA-Z0-9]+`)

// Validate reports every fault.
func (c *Config) Validate() error {
	var errs []error
	if c.Interval < minInterval {
		errs = append(errs, fmt.Errorf("'interval' is %v; it must be at least %v", c.Interval, minInterval))
	}
	if c.MaxSeries < 1 {
		errs = append(errs, fmt.Errorf("'max_series' is %d; it must be at least 1", c.MaxSeries))
	}
	if c.Expiry < c.Interval {
		errs = append(errs, fmt.Errorf("'expiry' is %v; it must be at least 'interval', which is %v", c.Expiry, c.Interval))
	}
	for key, limit := range map[string]time.Duration{"ttft": c.Objectives.TTFT, "tpot": c.Objectives.TPOT} {
		// A bare number is read as nanoseconds.
		if limit != 0 && limit < minObjective {
			errs = append(errs, fmt.Errorf("'objectives::%s' is %v; it must be at least %v, written with its unit, such as 500ms", key, limit, minObjective))
		}
	}
	taken := map[string]string{}
	for _, key := range slices.Concat(ownLabels, c.Dimensions) {
		label := notInLabel.ReplaceAllString(key, "_")
		if strings.Trim(label, "_") == "" {
			errs = append(errs, fmt.Errorf("'dimensions' has %q; each must be the name of an attribute", key))
		} else if other, ok := taken[label]; ok {
			errs = append(errs, fmt.Errorf("'dimensions' has %q, but the series already have the label %q; leave it out", key, other))
		}
		taken[label] = key
	}
	return errors.Join(errs...)
}
