package scrape

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func finishedPage(n int) string {
	return fmt.Sprintf("vllm:request_success_total{model_name=\"m\",finished_reason=\"stop\"} %d\n", n)
}

func TestSaysOnceThatRequestsFinishAndNoTraceComes(t *testing.T) {
	for traced, warnings := range map[bool]int{false: 1, true: 0} {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, 0, 1)
			f.ExpectSpans = true
			said := func() int { return f.logs.FilterMessageSnippet("no trace has come").Len() }
			f.Put(f.serve("a", finishedPage(100)))
			f.Put(f.serve("b", finishedPage(0)))
			f.pass(time.Minute)
			assert.Zero(t, said(), "those were before the collector's start")

			f.serve("a", finishedPage(108))
			f.serve("b", finishedPage(8))
			f.pass(5 * time.Second)
			if traced {
				f.modelOf("a")
			}
			f.pass(interval + spansDue)
			assert.Equal(t, warnings, said())
			f.pass(time.Hour)
			assert.Equal(t, warnings, said())
		})
	}
}

func TestALocalServersFirstRequestHasItsModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 0, 1)
		f.Put(f.serve("a", refuses))
		f.pass(time.Minute + time.Millisecond)
		f.serve("a", finishedPage(0))
		f.pass(localRetry)
		assert.Equal(t, "m", f.modelOf("a"))
	})
}
