package inspect

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/subnet"
)

// Measured reports whether this manager has polled the counters lately.
func (f *Fabric) Measured() bool {
	return f.State.SM == mad.SMMaster && f.Monitor.Summary().Current(f.policy.Config)
}

// EachCurrent visits the linked ports that answered the last poll, if that was lately. visit must not wait.
func (f *Fabric) EachCurrent(visit func(subnet.End, *perfmgr.Port)) {
	if !f.Measured() {
		return
	}
	began := f.Monitor.Summary().Start
	for i, n := range f.All() {
		f.Monitor.Ports(n.Info.GUID(), func(number uint8, p *perfmgr.Port) {
			if int(number) < len(n.Ports) && n.Ports[number].Linked() && !p.Polled.Before(began) {
				visit(subnet.End{Node: i, Port: number}, p)
			}
		})
	}
}

// laneGbps has the rate of data, and of signals, on one lane of each speed.
var laneGbps = map[mad.Speed][2]float64{
	mad.SDR: {2, 2.5}, mad.DDR: {4, 5}, mad.QDR: {8, 10}, mad.FDR10: {10, 10.3125}, mad.FDR: {13.64, 14.0625},
	mad.EDR: {25, 25.78125}, mad.HDR: {50, 50}, mad.NDR: {100, 100}, mad.XDR: {200, 200},
}

// BytesPerSecond gives a link's rates as infiniband_exporter does, but for XDR, which that takes for 250 Gb/s a lane.
func BytesPerSecond(r mad.Rate) (data, raw float64) {
	gbps, scale := laneGbps[r.Speed], float64(r.Lanes)*1e9/8
	return gbps[0] * scale, gbps[1] * scale
}

func (f *Fabric) load(e subnet.End, p *perfmgr.Port) float32 {
	bytes, _ := BytesPerSecond(f.Port(e).Rate())
	return min(p.Xmit/float32(max(bytes, 1)), 1)
}

func (f *Fabric) linkTraffic(e subnet.End) api.LinkTraffic {
	p, link := f.polled(e), f.Port(e)
	return api.LinkTraffic{
		Port: f.PortAt(e), Peer: f.PortAt(link.Peer), Rate: link.Rate().String(), Load: f.load(e, &p), Rates: api.Rates(p.Rates), Congestion: p.Congestion,
	}
}

// Traffic lists the busiest directions of cables, of all or at a node, by the last poll.
func (f *Fabric) Traffic(keep func(subnet.End) bool, limit int) api.Traffic {
	t := api.Traffic{Measured: f.Measured(), Polled: f.Monitor.Summary().Start, Links: []api.LinkTraffic{}, Switches: []api.SwitchTraffic{}}
	type direction struct {
		subnet.End
		load float32
	}
	var all []direction
	switches := map[int32]*api.SwitchTraffic{}
	f.EachCurrent(func(e subnet.End, p *perfmgr.Port) {
		load := f.load(e, p)
		if keep(e) || keep(f.Port(e).Peer) {
			all = append(all, direction{e, load})
		}
		for _, node := range [...]int32{e.Node, f.Port(e).Peer.Node} {
			if f.Nodes[node].IsSwitch() {
				sw := cmp.Or(switches[node], &api.SwitchTraffic{GUID: f.guid(node)})
				if switches[node], sw.Load = sw, max(sw.Load, load); p.Congestion != "" {
					sw.Congested++
				}
			}
		}
	})
	slices.SortStableFunc(all, func(a, b direction) int { return cmp.Compare(b.load, a.load) })
	for _, d := range all[:min(len(all), limit)] {
		t.Links = append(t.Links, f.linkTraffic(d.End))
	}
	for _, node := range slices.Sorted(maps.Keys(switches)) {
		t.Switches = append(t.Switches, *switches[node])
	}
	return t
}
