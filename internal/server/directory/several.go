package directory

import (
	"slices"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/server/history"
)

// severalSchedulers stands in for the page of a pod with several engines. It
// has no numbers, and says that the pod's requests are no neighbours.
var severalSchedulers = func() *history.Page {
	page, reading := new(history.Page), history.NewReading(1, func(*metric.Def) (float64, bool) { return 0, false })
	reading.Schedulers = 2
	page.Add(reading, 1)
	return page
}()

// inOnePod reports whether servers are engines of a pod that has several.
func inOnePod(servers []*Server) bool {
	return len(servers) > 0 && servers[0].Target.Pod.Engines > 1 &&
		!slices.ContainsFunc(servers, func(s *Server) bool { return s.Target.Pod.UID != servers[0].Target.Pod.UID })
}

// among picks the engine of a pod that spans name by its role or model. Failing
// that, it gives the pod as a whole, with what its engines have in common.
func among(engines []*Server, said description) *Server {
	left := slices.DeleteFunc(slices.Clone(engines), said.excludes)
	if len(left) == 1 && len(engines) == left[0].Target.Pod.Engines &&
		(said.model != "" && said.model == left[0].Model || said.role != "" && said.role == left[0].Role) {
		return left[0]
	}
	pod := &Server{Target: engines[0].Target, Model: engines[0].Model, Role: engines[0].Role, engines: slices.Clone(engines)}
	pod.Target.Name = ""
	for _, s := range engines {
		if s.Model != pod.Model {
			pod.Model = ""
		}
		if s.Role != pod.Role {
			pod.Role = ""
		}
		if s.Target.Pod.Container != pod.Target.Pod.Container {
			pod.Target.Pod.Container = ""
		}
	}
	return pod
}
