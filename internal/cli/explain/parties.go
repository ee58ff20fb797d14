package explain

import (
	"cmp"
	"slices"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/whole"
)

// By splits the requests by an attribute. Those who cost others the most come first.
type By struct {
	Key    string  `json:"key"`
	Values []Party `json:"values"`
}

// Party is the requests with one value of the attribute, such as one tenant's.
type Party struct {
	// Value is empty for the requests that lack the attribute.
	Value    string `json:"value"`
	Requests int    `json:"requests"`
	// Unfinished counts those that were aborted or refused, or failed.
	Unfinished int `json:"unfinished"`
	// Missed counts those that missed an objective.
	Missed int `json:"missed"`
	// InputTokens is their mean.
	InputTokens int64   `json:"input_tokens"`
	TTFT        Figures `json:"ttft"`
	TPOT        Figures `json:"tpot"`
	// Running is the time that they held a slot, Lost the time that causes cost
	// them, and Harm the time that their prefills cost other requests.
	Running float64 `json:"running"`
	Lost    float64 `json:"lost"`
	Harm    float64 `json:"harm"`
}

type parties map[string]*party

type party struct {
	Party
	input      mean
	ttft, tpot sample
}

func (ps parties) add(r *Record, results whole.Results) {
	p := ps[r.By]
	if p == nil {
		p = &party{Party: Party{Value: r.By}}
		ps[r.By] = p
	}
	p.Requests++
	p.Unfinished += int(bit(r.Outcome() != metric.OutcomeSuccess))
	p.Missed += int(bit(results.All == whole.Missed))
	p.input.add(r.InputTokens)
	p.ttft.add(r.TTFT())
	p.tpot.add(r.TPOT())
	in := r.Totals()
	p.Running += (in[phase.Prefill].Duration + in[phase.Decode].Duration + in[phase.Inference].Duration).Seconds()
	p.Harm += r.Harm.Seconds()
	for _, c := range r.AllCauses() {
		p.Lost += c.Lost.Seconds()
	}
}

func (ps parties) sorted() []Party {
	sorted := make([]Party, 0, len(ps))
	for _, p := range ps {
		p.InputTokens, p.TTFT, p.TPOT = p.input.value(), p.ttft.figures(), p.tpot.figures()
		sorted = append(sorted, p.Party)
	}
	slices.SortFunc(sorted, func(a, b Party) int {
		return cmp.Or(cmp.Compare(b.Harm, a.Harm), cmp.Compare(b.Lost, a.Lost), cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Value, b.Value))
	})
	return sorted
}
