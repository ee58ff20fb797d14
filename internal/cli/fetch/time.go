package fetch

import (
	"errors"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// ParseTime reads a time as people give it: how long ago, a date with or
// without its time, or the time of day that has last passed. The zone is now's, unless it is given.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if ago, err := model.ParseDuration(text); err == nil {
		return now.Add(-time.Duration(ago)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil && t.Unix() > 0 {
			return t, nil
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if t, err := time.ParseInLocation(time.DateOnly+layout, now.Format(time.DateOnly)+text, now.Location()); err == nil {
			if t.After(now) {
				t = t.AddDate(0, 0, -1)
			}
			return t, nil
		}
	}
	return time.Time{}, errors.New("give how long ago, such as 90m or 2d, or a time, such as 14:05, '2027-01-04 14:05' or 2027-01-04T14:05:00Z")
}
