package compare

import (
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// Estimate is a figure with its confidence interval.
type Estimate struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// estimates gives after less before, and the logarithm of their ratio. Each
// interval misses the truth with a chance of alpha.
//
// Requests that are close in time share batches, queues and incidents, so the
// unit of evidence is a stretch of time: the jackknife leaves out one at a
// time. Episodes that outlast a tenth of a side show as more spread among its
// fifths, so the wider of the two intervals is taken.
func (s *study) estimates(whole fit, alpha float64) (difference, logRatio Estimate) {
	statistics := [2]func(fit) float64{
		func(f fit) float64 { return f.means[1] - f.means[0] },
		func(f fit) float64 { return math.Log(f.means[1] / f.means[0]) },
	}
	var margins [2]float64
	for _, blocks := range []int{10, 5} {
		var fits [2][]fit
		for side, size := range s.sizes {
			first := side * s.sizes[0]
			for b := range blocks {
				fits[side] = append(fits[side], s.fit(gap{first + size*b/blocks, first + size*(b+1)/blocks}, whole.coefficients))
			}
		}
		for i, statistic := range statistics {
			margins[i] = max(margins[i], margin(fits, statistic, alpha))
		}
	}
	around := func(i int) Estimate {
		value := statistics[i](whole)
		return Estimate{value, value - margins[i], value + margins[i]}
	}
	return around(0), around(1)
}

// margin is half of Welch's interval, from each side's jackknife variance.
func margin(fits [2][]fit, statistic func(fit) float64, alpha float64) float64 {
	var variance, squares float64
	for _, side := range fits {
		values, freedom := make([]float64, len(side)), float64(len(side)-1)
		for i, f := range side {
			values[i] = statistic(f)
		}
		v := stat.PopVariance(values, nil) * freedom
		variance, squares = variance+v, squares+v*v/freedom
	}
	if squares == 0 || math.IsNaN(variance) || math.IsInf(variance, 0) {
		return math.Sqrt(variance)
	}
	return distuv.StudentsT{Sigma: math.Sqrt(variance), Nu: variance * variance / squares}.Quantile(1 - alpha/2)
}

func (e Estimate) finite() bool { return !math.IsNaN(e.High-e.Low) && !math.IsInf(e.High-e.Low, 0) }
