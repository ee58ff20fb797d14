package lru

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTablesShareOneCapAndLoseTheOldest(t *testing.T) {
	var forgotten []string
	budget := NewBudget(3, time.Hour, func(owner string, expired bool) {
		forgotten = append(forgotten, fmt.Sprint(owner, " ", expired))
	})
	a, b := NewTable[int, string](budget, "a"), NewTable[int, int](budget, "b")
	at := func(minute int) { budget.Advance(time.Unix(int64(60*minute), 0)) }

	at(1)
	*a.Edit(1) = "refreshed below"
	*b.Edit(1) = 1
	at(2)
	a.Edit(1)
	a.Edit(2)
	at(30)
	a.Edit(3)
	assert.Nil(t, b.Get(1))
	assert.Equal(t, "refreshed below", *a.Get(1))

	a.Delete(2)
	a.Delete(2)
	at(70)
	assert.Equal(t, []string{"b false", "a true"}, forgotten)
	assert.Equal(t, 1, budget.Len())
	assert.NotNil(t, a.Get(3))
}
