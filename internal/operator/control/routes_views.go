package control

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sm/jobs"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// viewRoutes are about what people ask for by name.
func (s *Server) viewRoutes() []route {
	return []route{
		query("host?name&ports:int", "A server's adapters, and whether it is fit to run jobs", aboutTables(s, s.host)),
		query("vports?node", "The virtual ports, by the physical port that has them", aboutTables(s, s.vports)),
		query("job?name", "A job, and the bad and congested links on its routes", aboutTables(s, s.job)),
		query("names?kind&prefix", "The names that a shell completes", about(s, s.names)).socketOnly(),
	}
}

func (s *Server) host(f *inspect.Fabric, q url.Values) (api.Host, error) {
	ports, err := number(q, "ports", 0, math.MaxUint16)
	if err != nil {
		return api.Host{}, err
	}
	return f.Host(q.Get("name"), int(ports), jobs.List(s.Shared))
}

func (s *Server) vports(f *inspect.Fabric, q url.Values) ([]api.VPortHost, error) {
	if setting := s.config().VirtEnabled; setting != config.EnableVPorts {
		return nil, fmt.Errorf("virt_enabled is %d; virtual ports are read only with virt_enabled 2", setting)
	}
	return f.VPortHosts(q.Get("node"))
}

func (s *Server) job(f *inspect.Fabric, q url.Values) (api.JobView, error) {
	list, name := jobs.List(s.Shared), q.Get("name")
	i := slices.IndexFunc(list, func(job jobs.Job) bool { return job.Name == name })
	if i < 0 {
		return api.JobView{}, exit.BadInput(fmt.Errorf("there is no job %s%s", textfile.Quote(name), textfile.Suggest(name, jobs.Records.Names(s.Shared)...)))
	}
	w := f.Workload(list)
	if w.Predictions == nil {
		return api.JobView{}, errors.New("the fabric is not routed as it is now; try again when the sweep has ended")
	}
	return w.View(i), nil
}

// names lists those of a kind that begin with a prefix.
func (s *Server) names(f *inspect.Fabric, q url.Values) (names []string, _ error) {
	kind, err := choice(q, "kind", "node", "switch", "port", "server", "vport", "job", "token", "partition", "tenant")
	if err != nil {
		return nil, err
	}
	prefix := q.Get("prefix")
	switch kind {
	case "node", "switch":
		names = f.NodeNames(kind == "switch")
	case "port":
		if names = f.PortNames(prefix); names == nil {
			names = f.NodeNames(false)
		}
	case "server":
		names = f.ServerNames()
	case "vport":
		if prefix != "" { // or else they would bury the names
			names = f.VPortGUIDs()
		}
	case "job":
		names = slices.Clone(jobs.Records.Names(s.Shared))
	case "token":
		for _, t := range s.tokens.List() {
			names = append(names, t.Name)
		}
	default:
		for _, p := range s.Status.Policy().Partitions.List() {
			if p.Tenant || kind == "partition" {
				names = append(names, fmt.Sprintf("%#04x", p.PKey))
			}
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
	slices.Sort(names)
	return slices.Compact(names), nil
}
