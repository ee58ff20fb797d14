package waterfallexporter

import (
	"errors"
	"fmt"
	"time"
)

// Config is the exporter's configuration.
type Config struct {
	// Wait is how long a request waits for late phases, or for its other leg.
	// Keep it above the phasetree processor's wait.
	Wait time.Duration `mapstructure:"wait"`
	// MaxPerSecond is the most requests drawn in a second, on average.
	MaxPerSecond int `mapstructure:"max_per_second"`
}

// Validate reports every fault.
func (c *Config) Validate() error {
	var errs []error
	if c.Wait <= 0 {
		errs = append(errs, fmt.Errorf("'wait' is %v; it must be above 0s", c.Wait))
	}
	if c.MaxPerSecond < 1 || c.MaxPerSecond > 10_000 {
		errs = append(errs, fmt.Errorf("'max_per_second' is %d; it must be from 1 to 10000", c.MaxPerSecond))
	}
	return errors.Join(errs...)
}
