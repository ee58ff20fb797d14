package compare

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/phasetree/phasetree/internal/model/phase"
)

const (
	// ridge keeps a fit finite when the sides have nothing in common.
	ridge = 1e-6
	// maxImbalance is how far apart the sides' weighted features may stay, as a share.
	maxImbalance = 0.02
)

// study is one measure of both sides, with the features that are to be alike.
//
// It uses overlap weights: a logistic regression tells the sides apart by their
// features, and each request weighs its chance of being from the other side.
// That makes the weighted mean of every feature equal, and gives no weight to
// requests whose like the other side lacks.
type study struct {
	// Each row of features starts with a 1. The rows of before come first, and each side's are in order of time.
	features *mat.Dense
	values   []float64
	sizes    [2]int
}

func newStudy(sides [2][]*Sample, m measure, withLoad bool) *study {
	samples := slices.Concat(sides[0], sides[1])
	s := &study{sizes: [2]int{len(sides[0]), len(sides[1])}, values: make([]float64, len(samples))}
	for i, sample := range samples {
		s.values[i] = float64(sample.values[m])
	}
	column := func(of func(*Sample) float64) []float64 {
		values := make([]float64, len(samples))
		for i, sample := range samples {
			values[i] = of(sample)
		}
		return values
	}
	columns := [][]float64{column(func(*Sample) float64 { return 1 })}
	// Each feature is scaled so that a difference of 0.01 means about 1%. With its
	// square, the sides' spreads are made alike too.
	add := func(values []float64, squared bool) {
		floats.AddConst(-stat.Mean(values, nil), values)
		if columns = append(columns, values); squared {
			columns = append(columns, floats.MulTo(make([]float64, len(values)), values, values))
		}
	}
	amount := func(of func(*Sample) float64, squared bool) {
		values := column(of)
		floats.Scale(1/(1+stat.Mean(values, nil)), values)
		add(values, squared)
	}
	for _, length := range []func(*Sample) float64{func(s *Sample) float64 { return s.prompt }, func(s *Sample) float64 { return s.answer }} {
		amount(length, false)
		add(column(func(s *Sample) float64 { return math.Log1p(length(s)) }), true)
	}
	decodes := m == tpot || m == measure(phase.Decode)
	if withLoad && !decodes {
		amount(func(s *Sample) float64 { return s.load.ahead }, true)
		amount(func(s *Sample) float64 { return s.load.backlog }, false)
	}
	if withLoad && (decodes || m == total) {
		amount(func(s *Sample) float64 { return s.load.beside }, false)
		amount(func(s *Sample) float64 { return s.load.prefilled }, false)
	}
	s.features = mat.NewDense(len(samples), len(columns), nil)
	for j, values := range columns {
		s.features.SetCol(j, values)
	}
	return s
}

// fit is a study's weighting.
type fit struct {
	coefficients []float64
	// means are the sides' weighted means of the measure.
	means [2]float64
	// alike is about how many requests of each side have their like in the other; 0 if the sides stay unlike.
	alike float64
}

// gap is the rows from and to, which a fit leaves out.
type gap struct{ from, to int }

// fit maximises the likelihood by Newton's method, from the given coefficients if any.
func (s *study) fit(without gap, start []float64) fit {
	n, p := s.features.Dims()
	coefficients, next := make([]float64, p), make([]float64, p)
	copy(coefficients, start)
	weights, scaled := make([]float64, n), mat.NewDense(n, p, nil)
	// weigh sets the weights, and returns the loss.
	weigh := func(b []float64) float64 {
		loss := ridge * float64(n) * floats.Dot(b[1:], b[1:]) / 2
		for i := range weights {
			if weights[i] = 0; i < without.from || i >= without.to {
				own := s.sign(i) * floats.Dot(s.features.RawRowView(i), b)
				odds := math.Exp(-math.Abs(own))
				if weights[i] = 1 / (1 + odds); own > 0 {
					weights[i] *= odds
				}
				loss += math.Log1p(odds) + max(0, -own)
			}
		}
		return loss
	}
	loss := weigh(coefficients)
	for range 100 {
		gradient := make([]float64, p)
		for i, w := range weights {
			floats.AddScaled(gradient, s.sign(i)*w, s.features.RawRowView(i))
			floats.ScaleTo(scaled.RawRowView(i), math.Sqrt(w*(1-w)), s.features.RawRowView(i))
		}
		floats.AddScaled(gradient[1:], -ridge*float64(n), coefficients[1:])
		var hessian mat.SymDense
		hessian.SymOuterK(1, scaled.T())
		for j := range p {
			hessian.SetSym(j, j, hessian.At(j, j)+ridge*float64(n))
		}
		var cholesky mat.Cholesky
		var direction mat.VecDense
		if !cholesky.Factorize(&hessian) || cholesky.SolveVecTo(&direction, mat.NewVecDense(p, gradient)) != nil ||
			floats.Dot(gradient, direction.RawVector().Data) < 1e-9*float64(n) {
			break
		}
		// A full step can overshoot where the sides are far apart.
		previous := loss
		for size := 1.0; size > 1e-9; size /= 2 {
			if loss = weigh(floats.AddScaledTo(next, coefficients, size, direction.RawVector().Data)); loss <= previous {
				break
			}
		}
		copy(coefficients, next)
	}
	return s.summarise(coefficients, weights)
}

func (s *study) summarise(coefficients, weights []float64) fit {
	f := fit{coefficients: coefficients, alike: math.Inf(1)}
	imbalance := make([]float64, len(coefficients))
	for side, rows := range [2]gap{{0, s.sizes[0]}, {s.sizes[0], len(weights)}} {
		w := weights[rows.from:rows.to]
		sum := floats.Sum(w)
		f.means[side] = stat.Mean(s.values[rows.from:rows.to], w)
		// The second is the effective size, which is small if a few requests hold the weight.
		f.alike = min(f.alike, 2*sum, sum*sum/floats.Dot(w, w))
		for i := rows.from; i < rows.to; i++ {
			floats.AddScaled(imbalance, s.sign(i)*weights[i]/sum, s.features.RawRowView(i))
		}
	}
	if floats.HasNaN(imbalance) || math.IsNaN(f.alike) || floats.Norm(imbalance, math.Inf(1)) > maxImbalance {
		f.alike = 0
	}
	return f
}

// sign is -1 for a row of before, and 1 for one of after.
func (s *study) sign(row int) float64 {
	if row < s.sizes[0] {
		return -1
	}
	return 1
}
