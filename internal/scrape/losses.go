package scrape

import "go.uber.org/zap"

// losses remembers which losses from a target's page have been logged.
type losses struct{ lines, series bool }

// note logs each kind once.
func (l *losses) note(r *Reader, native bool, logger func() *zap.Logger) {
	if r.Page.Skipped != nil && !l.lines {
		l.lines = true
		logger().Warn("The target's page has lines that cannot be read; the others are used", zap.String("first", r.Page.Skipped.Error()))
	}
	if r.Omitted > 0 && native && !l.series {
		l.series = true
		logger().Warn("The target's largest native metrics are left out, since the targets' large pages together exceed max_series",
			zap.Int("series", r.Omitted), zap.String("remedy", "raise max_series, and the collector's memory by 4 kB for each"))
	}
}
