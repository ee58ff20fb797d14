package causes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCausesAreThoseOfTheSchedulersOwnRecord(t *testing.T) {
	all := recordings(t)
	for _, c := range []struct {
		name string
		mode
		// The least shares of the claims that are right, and of the true causes that are found.
		right, found float64
	}{
		{"spans alone", mode{slowdown: 1}, 0.97, 0.6},
		{"a few placed late", mode{slowdown: 1, misplaced: 0.01}, 0.97, 0.6},
		{"with pages", mode{slowdown: 1, readEvery: 3}, 0.97, 0.7},
		{"with pages, from a cold start", mode{slowdown: 1, readEvery: 3, apart: true}, 0.97, 0.6},
		{"half traced", mode{slowdown: 1, sampled: 0.5}, 0.97, 0},
		{"half traced, with pages", mode{slowdown: 1, sampled: 0.5, readEvery: 3}, 0.97, 0.1},
		{"a tenth traced, with pages", mode{slowdown: 1, sampled: 0.1, readEvery: 3}, 0.95, 0},
		{"a hundred times slower", mode{slowdown: 100, readEvery: 1}, 0.95, 0.7},
		{"two schedulers under one name", mode{slowdown: 1, merged: true}, 0.85, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			scores := c.play(all)
			logScores(t, scores)
			s := scores[""]
			assert.GreaterOrEqual(t, float64(s.right), c.right*float64(s.said), "right")
			assert.GreaterOrEqual(t, float64(s.found), c.found*float64(s.due), "found")
			assert.GreaterOrEqual(t, float64(s.guilty), 0.85*float64(s.named)-2, "guilty")
			if c.slowdown == 1 && !c.merged {
				assert.Zero(t, s.alarms, "false causes on a healthy server")
			}
		})
	}
}
