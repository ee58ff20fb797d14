package causes_test

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/vllm"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/server/history"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/trace/causes"
)

var folders = flag.String("recordings", "", "score these folders of recordings, separated by commas, instead of vLLM's test data")

// recordedSlowdown is how much slower than its GPU the recorded server ran.
const recordedSlowdown = 3

// truth is what the scheduler's record of each step says of one request.
type truth struct {
	Span     string `json:"span_id"`
	Scenario string `json:"scenario"`
	// Lost holds seconds by "phase/cause". Due lists those that pass the bar.
	Lost   map[string]float64  `json:"lost"`
	Due    []string            `json:"due"`
	Guilty map[string][]string `json:"guilty"`
}

// scenario is one load on a real vLLM, with its page read each second.
type scenario struct {
	runs     history.Runs
	readings history.Readings
}

type recording struct {
	scenarios []scenario
	truths    map[string]truth
}

func eachLine(tb testing.TB, path string, take func([]byte)) {
	tb.Helper()
	file, err := os.Open(path)
	require.NoError(tb, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	require.NoError(tb, err)
	lines := bufio.NewScanner(unzipped)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		take(lines.Bytes())
	}
	require.NoError(tb, lines.Err())
}

func recordings(tb testing.TB) (all []recording) {
	tb.Helper()
	for folder := range strings.SplitSeq(cmp.Or(*folders, testbed.Capture(tb, "vllm/causes")), ",") {
		rec := recording{truths: map[string]truth{}}
		eachLine(tb, filepath.Join(folder, "causes.jsonl.gz"), func(line []byte) {
			var row truth
			require.NoError(tb, json.Unmarshal(line, &row))
			rec.truths[row.Span] = row
		})
		paths, err := filepath.Glob(filepath.Join(folder, "*.traces.jsonl.gz"))
		require.NoError(tb, err)
		for _, path := range paths {
			rec.scenarios = append(rec.scenarios, scenario{runsIn(tb, path), readingsIn(tb, strings.Replace(path, ".traces.", ".scrapes.", 1))})
		}
		slices.SortFunc(rec.scenarios, func(a, b scenario) int { return cmp.Compare(a.readings[0].At, b.readings[0].At) })
		all = append(all, rec)
	}
	return all
}

func runsIn(tb testing.TB, path string) (runs history.Runs) {
	tb.Helper()
	reader := vllm.Engine.Spans.NewReader(nil, engine.Options{})
	eachLine(tb, path, func(line []byte) {
		td, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(line)
		require.NoError(tb, err)
		for _, s := range testbed.Spans(td) {
			r := phase.Request{Interval: spanio.IntervalOf(s.Span)}
			reader.Read(s.Span, &r)
			if run, ok := history.RunOf(spanio.KeyOf(s.Span), &r); ok {
				runs = append(runs, run)
			}
		}
	})
	return runs
}

func readingsIn(tb testing.TB, path string) (readings history.Readings) {
	tb.Helper()
	eachLine(tb, path, func(line []byte) {
		var row map[string]float64
		require.NoError(tb, json.Unmarshal(line, &row))
		readings = append(readings, history.Reading{
			At: pcommon.Timestamp(row["at"] * 1e9), Running: row["num_requests_running"], Waiting: row["num_requests_waiting"],
			KVCacheUtilization: row["kv_cache_usage_perc"], Preemptions: row["num_preemptions_total"], TokensInput: row["prompt_tokens_total"],
		})
	})
	return readings
}

// mode is how a recording is played.
type mode struct {
	// slowdown is 1 for the GPU's pace.
	slowdown float64
	// readEvery keeps one reading in so many; 0 keeps none. At the GPU's pace 3 is one a second.
	readEvery int
	// sampled is the share of the requests that is kept; 0 for all.
	sampled float64
	// misplaced is the share of the requests that are placed 50 ms late, as by a starved API process.
	misplaced float64
	// apart gives each scenario a history of its own, and merged lays two on one.
	apart, merged bool
}

// score counts claims. One is right if the truth is at least half of it.
type score struct{ said, right, found, due, named, guilty, alarms int }

func (s *score) String() string {
	return fmt.Sprintf("%d/%d right, %d%% of %d found, %d/%d culprits, %d on a healthy server", s.right, s.said, 100*s.found/max(s.due, 1), s.due, s.guilty, s.named, s.alarms)
}

var truthNames = [phase.NumCauses]string{"slots", "kv_cache", "prefills", "preempted", "batch", "slow_server"}

// play gives the score of each cause, and under "" that of all.
func (m mode) play(all []recording) map[string]*score {
	scores, random := map[string]*score{}, rand.New(rand.NewPCG(1, 1))
	count := func(cause string, add func(*score)) {
		for _, key := range []string{"", cause} {
			scores[key] = cmp.Or(scores[key], new(score))
			add(scores[key])
		}
	}
	for _, rec := range all {
		for _, row := range rec.truths {
			for _, cause := range row.Due {
				count(cause, func(s *score) { s.due++ })
			}
		}
		for _, s := range m.histories(rec, random) {
			causes.Explain(&vllm.Engine, s.runs, s.readings, func(run *history.Run, v causes.Verdict) {
				row := rec.truths[run.Key.Span.String()]
				for _, c := range v.Causes {
					name := cmp.Or(c.Phase(), "gap") + "/" + truthNames[c.Kind]
					count(name, func(s *score) { s.add(row, name, c, c.Lost.Seconds()*recordedSlowdown/m.slowdown) })
				}
			})
		}
	}
	return scores
}

func (s *score) add(row truth, name string, c phase.Cause, lost float64) {
	s.said++
	switch right := row.Lost[name] >= lost/2; {
	case right && slices.Contains(row.Due, name):
		s.right, s.found = s.right+1, s.found+1
	case right:
		s.right++
	case strings.HasPrefix(row.Scenario, "healthy"):
		s.alarms++
	}
	if c.Culprit.Known() {
		s.named++
		if slices.Contains(row.Guilty[name], c.Culprit.SpanID.String()) {
			s.guilty++
		}
	}
}

func (m mode) histories(rec recording, random *rand.Rand) (played []scenario) {
	for i, s := range rec.scenarios {
		origin := rec.scenarios[0].readings[0].At
		if m.merged {
			origin = s.readings[0].At
		}
		move := func(instants ...*pcommon.Timestamp) {
			for _, at := range instants {
				*at = phase.After(1e18, time.Duration(math.Round(float64(phase.Between(origin, *at))*m.slowdown/recordedSlowdown)))
			}
		}
		if i == 0 || m.apart || m.merged && i%2 == 0 {
			played = append(played, scenario{})
		}
		to := &played[len(played)-1]
		for _, run := range s.runs {
			if m.sampled == 0 || random.Float64() < m.sampled {
				move(&run.Start, &run.Queued, &run.Scheduled, &run.FirstToken, &run.Finished)
				if m.misplaced > 0 && random.Float64() < m.misplaced {
					for _, at := range []*pcommon.Timestamp{&run.Queued, &run.Scheduled, &run.FirstToken, &run.Finished} {
						*at = phase.After(*at, 50*time.Millisecond)
					}
				}
				to.runs = append(to.runs, run)
			}
		}
		for n, reading := range s.readings {
			if m.readEvery > 0 && n%m.readEvery == 0 {
				move(&reading.At)
				to.readings = append(to.readings, reading)
			}
		}
	}
	return played
}

func logScores(t *testing.T, scores map[string]*score) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(scores)) {
		t.Logf("%-20s %v", cmp.Or(name, "all"), scores[name])
	}
}
