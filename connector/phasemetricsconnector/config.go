package phasemetricsconnector

import (
	"errors"
	"fmt"
	"time"
)

const minInterval = 10 * time.Millisecond

// Config is the connector's configuration.
type Config struct {
	// Interval is the time between exports.
	Interval time.Duration `mapstructure:"interval"`
	// MaxSeries is where new servers and models start to share one overflow series.
	MaxSeries int `mapstructure:"max_series"`
	// Expiry is how long a server's series outlive its last request.
	Expiry time.Duration `mapstructure:"expiry"`
}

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
	return errors.Join(errs...)
}
