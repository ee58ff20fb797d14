package otlpgateextension

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const minMemoryLimitMiB, maxMemoryLimitMiB = 16, 1 << 24

// Config is the extension's configuration.
type Config struct {
	// MemoryLimitMiB is the memory limiter's limit_mib. Requests get a share of it.
	MemoryLimitMiB int `mapstructure:"memory_limit_mib"`
	// UploadTimeout is the time that a request has to arrive.
	UploadTimeout time.Duration `mapstructure:"upload_timeout"`
	// The paths repeat those of a stock OTLP receiver, which a middleware is not told.
	TracesURLPath  string `mapstructure:"traces_url_path"`
	MetricsURLPath string `mapstructure:"metrics_url_path"`
	LogsURLPath    string `mapstructure:"logs_url_path"`
}

// Validate reports all faults.
func (c *Config) Validate() error {
	var errs []error
	if c.MemoryLimitMiB < minMemoryLimitMiB || c.MemoryLimitMiB > maxMemoryLimitMiB {
		errs = append(errs, fmt.Errorf("memory_limit_mib is %d, but must be from %d to %d", c.MemoryLimitMiB, minMemoryLimitMiB, maxMemoryLimitMiB))
	}
	if c.UploadTimeout < time.Second {
		errs = append(errs, fmt.Errorf("upload_timeout is %v, but must be at least 1s", c.UploadTimeout))
	}
	for _, path := range [][2]string{{"traces", c.TracesURLPath}, {"metrics", c.MetricsURLPath}, {"logs", c.LogsURLPath}} {
		if !strings.HasPrefix(path[1], "/") {
			errs = append(errs, fmt.Errorf("%s_url_path is %q, but must begin with /", path[0], path[1]))
		}
	}
	return errors.Join(errs...)
}
