package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/sm/jobs"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/plain"
)

// A host's recent trouble is the last few such entries among the latest of a day.
const (
	recently       = 24 * time.Hour
	troublesShown  = 10
	entriesScanned = 200
)

var troubleKinds = []string{"down", "bounced", "counters", "fault", "held", "disabled"}

// Host judges the server that text names, or that has the adapter which it names. It must have at least so many ports.
func (f *Fabric) Host(text string, least int, running []jobs.Job) (api.Host, error) {
	if f.Isolated() {
		return api.Host{}, errors.New("this manager's own link is down, so it cannot judge a host")
	}
	name, adapters, err := f.server(text)
	if err != nil {
		return api.Host{}, err
	}
	h := api.Host{Name: name, Measured: f.Measured(), Unfit: []string{}, Ports: []api.HostLink{}, Jobs: []string{}, Trouble: []api.HistoryEntry{}}
	faults := f.Status.Faults()
	var guids []statedir.Hex
	for _, at := range f.PortsAt(adapters) {
		link := f.hostLink(at)
		why := f.whyUnfit(at, link.Link, faults)
		if link.Fit = why == ""; !link.Fit {
			h.Unfit = append(h.Unfit, fmt.Sprintf("%s port %d: %s", link.Name, at.Port, why))
		}
		h.Ports, guids = append(h.Ports, link), append(guids, link.PortGUID)
	}
	if len(h.Ports) < max(least, 1) {
		h.Unfit = append(h.Unfit, fmt.Sprintf("only %d of %d ports are known", len(h.Ports), max(least, 1)))
	}
	h.Fit = len(h.Unfit) == 0
	for _, job := range running {
		if slices.ContainsFunc(slices.Concat(job.Rails...), func(guid statedir.Hex) bool { return slices.Contains(guids, guid) }) ||
			slices.Contains(guids, 0) && namedBy(job)(h.Ports[0].Name) {
			h.Jobs = append(h.Jobs, plain.Text(job.Name))
		}
	}
	// A history that cannot be read is a fault of the manager's, and must not fail a host.
	now := time.Now()
	history, _ := f.History(adapters, Window{Since: now.Add(-recently), Until: now, Entries: entriesScanned})
	trouble := slices.DeleteFunc(history.Entries, func(e api.HistoryEntry) bool { return !slices.Contains(troubleKinds, e.Kind) })
	h.Trouble = append(h.Trouble, trouble[max(len(trouble)-troublesShown, 0):]...)
	return h, nil
}

// server finds a server's adapters, also those that have gone.
func (f *Fabric) server(text string) (name string, adapters []status.Place, _ error) {
	name = strings.TrimSpace(text)
	if m, ok := f.guest(name); ok {
		text = f.Node(m.Node).GUID.String()
	} else if _, numbered := f.byNumber(name); !numbered {
		if adapters = f.adaptersOf(name); adapters == nil {
			host, _, _ := strings.Cut(name, ".")
			adapters = f.adaptersOf(host)
		}
	}
	if len(adapters) > mostAdapters {
		return "", nil, exit.BadInput(fmt.Errorf("%q fits %d adapters; give a full name, a GUID or a LID", name, len(adapters)))
	} else if adapters != nil {
		return plain.Text(name), adapters, nil
	}
	places, err := f.Locate(text)
	if err != nil {
		return "", nil, err
	}
	one := status.Place{GUID: places[0].GUID}
	switch node := f.Name(one); {
	case !f.Has(one.GUID) && !f.Remembers(one.GUID):
		return "", nil, exit.BadInput(fmt.Errorf("no adapter has the GUID %v", node.GUID))
	case f.IsSwitchAt(one):
		return "", nil, exit.BadInput(fmt.Errorf("%v is a switch, not a host", node))
	default:
		name = cmp.Or(ServerOf(node.Name), node.Name)
	}
	if adapters = f.adaptersOf(ServerOf(name)); len(adapters) > mostAdapters || !slices.Contains(adapters, one) {
		return f.Name(one).Name, []status.Place{one}, nil
	}
	return name, adapters, nil
}

// adaptersOf is adaptersByName for one name, with the adapters that have gone.
func (f *Fabric) adaptersOf(name string) (adapters []status.Place) {
	name = strings.ToLower(name)
	fits := func(known string) bool {
		known = strings.TrimSpace(known)
		return name != "" && len(known) >= len(name) && strings.EqualFold(known[:len(name)], name) && slices.Contains(serverNames(known), name)
	}
	reserved := false
	for _, mapped := range f.Names {
		reserved = reserved || fits(mapped)
	}
	consider := func(guid uint64, description string) {
		if _, mapped := f.Names[guid]; (mapped || !reserved) && fits(f.Names.Name(guid, description)) {
			adapters = append(adapters, status.Place{GUID: guid})
		}
	}
	for _, n := range f.All() {
		if n.Info.Type() == mad.Adapter {
			consider(n.Info.GUID(), n.Description)
		}
	}
	for _, e := range f.formerEnds() {
		if !e.Switch && !f.Has(e.GUID) {
			consider(e.GUID, e.Description)
		}
	}
	slices.SortFunc(adapters, func(a, b status.Place) int { return f.Name(a).Compare(f.Name(b).Node) })
	return slices.Compact(adapters)
}

func (f *Fabric) hostLink(at status.Place) api.HostLink {
	link := api.HostLink{Link: f.link(at)}
	if e, present := f.end(at); present && f.Port(e).Linked() {
		link.PortGUID, link.LID, link.Virtual = api.GUID(f.Port(e).GUID), f.Port(e).LID, f.virtual(f.Port(e))
	}
	link.Tenants = f.tenantsOf(uint64(link.PortGUID))
	return link
}

func (f *Fabric) tenantsOf(guid uint64) []string {
	keys := []string{}
	for _, m := range f.policy.Partitions.Tenants.Port(guid).Memberships {
		keys = append(keys, fmt.Sprintf("%#04x", m.PKey))
	}
	return keys
}

// whyUnfit does not count congestion, which comes and goes with the jobs, nor what is wrong with guests.
func (f *Fabric) whyUnfit(at status.Place, link api.Link, faults []status.Fault) string {
	var reasons []string
	if e, present := f.end(at); present && f.Port(e).Linked() {
		reasons = append(reasons, f.defect(e))
	} else {
		reasons = append(reasons, link.Problem)
	}
	peer, _ := f.PeerOf(at)
	for _, fault := range faults {
		where := status.Place{GUID: fault.GUID, Port: fault.Port}
		if fault.Severity >= subnet.Error && (where == at || where == peer) && !isAboutGuests(fault) {
			reasons = append(reasons, f.Fault(fault).Message)
		}
	}
	return joinProblems(reasons...)
}
