package sa_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

const byGIDs = record.PathSGID | record.PathDGID

func (r *rig) wish(from, to int) *record.Path {
	p := new(record.Path)
	*p.SGID(), *p.DGID() = r.gid(from), r.gid(to)
	return p
}

func (c client) paths(mask record.Mask, wish *record.Path) (paths []record.Path) {
	c.rig.t.Helper()
	for _, rec := range c.table(record.AttrPath, mask, wish[:]) {
		paths = append(paths, record.Path(rec))
	}
	return paths
}

// mixedTree runs at XDR, but for one spine at NDR with an MTU of 1024, and for host 7 at HDR.
func mixedTree(t *testing.T) *rig {
	design := daemontest.Load(t, tree)
	hosts := simhost.Adapters(design)
	leaf := design.Nodes[design.Port(hosts[0]).Peer.Node].Ports
	slowSpine := leaf[slices.IndexFunc(leaf, func(p topology.Port) bool {
		return p.Linked() && design.Nodes[p.Peer.Node].Type == mad.Switch
	})].Peer.Node
	for i, n := range design.Nodes {
		for number, p := range n.Ports {
			e, rate := topology.End{Node: int32(i), Port: uint8(number)}, mad.Rate{Lanes: 4, Speed: mad.XDR}
			if e.Node == slowSpine || p.Peer.Node == slowSpine {
				rate.Speed = mad.NDR
			} else if e == hosts[7] || p.Peer == hosts[7] {
				rate.Speed = mad.HDR
			}
			if p.Linked() {
				design.Connect(e, p.Peer, rate)
			}
		}
	}
	return newRig(t, design, sim.Options{Device: func(node int32, d *sim.Device) {
		if node == slowSpine {
			d.MTUCap = 3
		}
	}})
}

// narrowest follows a packet through the devices.
func (r *rig) narrowest(from, to int) (mtu uint8, mbps int) {
	mtu, mbps = 5, r.PortInfo(r.hosts[from]).Rate().Mbps()
	for _, e := range r.Trace(r.hosts[from], sim.Probe{LID: r.lid(to), PKey: record.DefaultPKey}).Path {
		mtu, mbps = min(mtu, r.PortInfo(e).NeighborMTU()), min(mbps, r.PortInfo(e).Rate().Mbps())
	}
	return mtu, mbps
}

func TestPathHasTheLeastMTUAndRateOfItsRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if rates := mixedTree(t).up().checkAllPaths(); !rates[200] || !rates[400] || !rates[800] {
			t.Errorf("the paths run at %v Gb/s", rates)
		}
	})
	for _, spec := range []string{"fattree3:4", "torus:3,3,1,2"} {
		bubble(t, spec, func(r *rig) {
			r.up()
			for _, cable := range r.trunks()[:3] {
				r.Degrade(cable, mad.Rate{Lanes: 1, Speed: mad.EDR})
			}
			time.Sleep(time.Minute) // until the cables are in use again
			if rates := r.checkAllPaths(); len(rates) != 2 {
				t.Errorf("%s: the paths run at %v Gb/s", spec, rates)
			}
		})
	}
}

func (r *rig) checkAllPaths() (rates map[float64]bool) {
	rates = map[float64]bool{}
	for from := range r.hosts {
		c := r.client(from)
		for to := range r.hosts {
			p, err := c.Path(r.gid(to), record.DefaultPKey)
			r.must(err)
			mtu, mbps := r.narrowest(from, to)
			mtuBack, _ := r.narrowest(to, from)
			rate := record.Gbps(p.Rate().Code())
			if p.MTU() != record.Exactly|record.Wish(min(mtu, mtuBack)) || rate*1000 != float64(mbps) ||
				p.SLID() != r.lid(from) || p.DLID() != r.lid(to) || !p.Reversible() || (p.Lifetime().Code() == 0) != (from == to) {
				r.t.Fatalf("from %d to %d: %x, want MTU %d and %d Mb/s", from, to, p, mtu, mbps)
			}
			rates[rate] = true
		}
	}
	return rates
}

func TestPathSelectors(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up().client(1)
		const gbps80, gbps100, mtu2048, mtu4096 = 9, 16, 4, 5
		for _, q := range []struct {
			mtu, rate         record.Wish
			wantMTU, wantRate uint8
		}{
			{record.Best, record.Best, mtu4096, gbps100},
			{record.Exactly | mtu2048, record.Exactly | gbps100, mtu2048, gbps100},
			{record.Below | mtu4096, record.Below | gbps100, mtu2048, gbps80},
			{record.Above | mtu2048, record.Above | gbps80, mtu4096, gbps100},
			{record.Above | mtu4096, record.Best, 0, 0},
			{record.Best, record.Above | gbps100, 0, 0},
		} {
			wish := r.wish(1, 9)
			wish.SetMTU(q.mtu)
			wish.SetRate(q.rate)
			got := new(record.Path)
			if paths := c.paths(byGIDs|record.PathMTU|record.PathRate, wish); len(paths) > 0 {
				got = &paths[0]
			}
			if got.MTU().Code() != q.wantMTU || got.Rate().Code() != q.wantRate {
				t.Errorf("%+v gives MTU %d and rate %d", q, got.MTU().Code(), got.Rate().Code())
			}
		}
		wish := r.wish(1, 9)
		wish.SetRate(record.Exactly | 60)
		_, err := c.ask(mad.Get, record.AttrPath, byGIDs|record.PathRate, wish[:])
		r.refused("a rate that does not exist", err, record.Invalid)
		wish.SetDLID(r.lid(8))
		_, err = c.ask(mad.Get, record.AttrPath, byGIDs|record.PathDLID, wish[:])
		r.refused("a GID and a LID of different ports", err, record.Invalid)
	})
}

func TestPathsWithLMC(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up("lmc 2").client(1)
		if _, err := c.Path(r.gid(9), record.DefaultPKey); err != nil {
			t.Errorf("a Get gives %v, want one path", err)
		}
		wish := r.wish(1, 9)
		if got := len(c.paths(byGIDs, wish)); got != 16 {
			t.Errorf("there are %d paths, want one for each pair of LIDs", got)
		}
		wish.SetCount(4)
		paths := c.paths(byGIDs|record.PathCount, wish)
		for i := range uint16(4) {
			if len(paths) != 4 || paths[i].SLID() != r.lid(1)+i || paths[i].DLID() != r.lid(9)+i {
				t.Fatalf("the first four paths are %x, want them to share no LID", paths)
			}
		}
	})
}

func TestMultiPathPrefersPairsThatShareNoPort(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up().client(1)
		const byCount = 1 << 6
		request := []byte{5: 2, 15: 2, 2, 23: 0}
		for _, host := range []int{1, 2, 9, 10} {
			gid := r.gid(host)
			request = append(request, gid[:]...)
		}
		records, err := c.ask(mad.GetMulti, record.AttrMultiPath, record.MultiPathCounts|byCount, request)
		r.must(err)
		var got []uint16
		for _, rec := range records {
			got = append(got, (*record.Path)(rec).SLID(), (*record.Path)(rec).DLID())
		}
		if want := []uint16{r.lid(1), r.lid(9), r.lid(2), r.lid(10)}; !slices.Equal(got, want) {
			t.Errorf("the paths join LIDs %v, want %v", got, want)
		}
		_, err = c.ask(mad.GetMulti, record.AttrMultiPath, byCount, request)
		r.refused("no counts", err, record.TooFewComponents)
		request[15] = 200
		_, err = c.ask(mad.GetMulti, record.AttrMultiPath, record.MultiPathCounts, request)
		r.refused("more GIDs than the request holds", err, record.Invalid)
	})
}

func TestPathTakesItsLevelFromTheQoSPolicy(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up("qos TRUE", "qos_sl2vl 0,1,2,15,0,1,2,3,0,1,2,3,0,1,2,3", "qos_policy_file "+r.file(`
			qos-levels
			qos-level
			name: DEFAULT
			sl: 1
			end-qos-level
			qos-level
			name: bulk
			sl: 2
			mtu-limit: 3
			rate-limit: 7
			end-qos-level
			end-qos-levels
			qos-match-rules
			qos-match-rule
			service-id: 0x1234
			qos-level-name: bulk
			end-qos-match-rule
			end-qos-match-rules
			qos-ulps
			any, service-id 0x99 : 3
			end-qos-ulps`)).client(1)
		ask := func(service uint64, mask record.Mask) []record.Path {
			wish := r.wish(1, 9)
			wish.SetServiceID(service)
			return c.paths(byGIDs|record.PathServiceID|mask, wish)
		}
		if p := ask(7, 0); len(p) != 1 || p[0].SL() != 1 {
			t.Errorf("the default level gives %x", p)
		}
		if p := ask(0x1234, 0); len(p) != 1 || p[0].SL() != 2 || p[0].MTU().Code() != 3 || p[0].Rate().Code() != 7 {
			t.Errorf("the bulk level gives %x", p)
		}
		if p := append(ask(0x1234, record.PathSL), ask(0x99, 0)...); len(p) > 0 {
			t.Errorf("there is a path on an SL that the level forbids, or that ports discard: %x", p)
		}
	})
}

func TestPathToAGroup(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up().client(1)
		_, err := c.Path(record.BroadcastGroup(record.LinkScope, record.DefaultPKey), record.DefaultPKey)
		r.refused("a path before joining", err, record.NoRecords)
		group := c.broadcast(record.DefaultPKey)
		p, err := c.Path(*group.MGID(), record.DefaultPKey)
		if err != nil || p.DLID() != group.MLID() || p.MTU() != group.MTU() || p.Rate() != group.Rate() {
			t.Errorf("the path to %x is %x, %v", group, p, err)
		}
	})
}

func TestRestartedManagerAnswersBeforeItHasReadTheTables(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := mixedTree(t).up()
		r.daemon.Stop()
		r.Filter(func(_ topology.End, m mad.MAD) bool { return m.Class().IsSMP() && m.Attr() == mad.AttrLFT })
		r.daemon = r.Start(r.Design.Origin, r.state)
		p, err := r.client(1).Path(r.gid(9), record.DefaultPKey)
		r.must(err)
		if net := r.daemon.Status.Subnet(); net.Tables[net.Owner(net.Local)] != nil {
			t.Error("a table has been read")
		}
		if p.DLID() != r.lid(9) || p.MTU().Code() != 3 || record.Gbps(p.Rate().Code()) != 400 {
			t.Errorf("the path is %x, want what the slower spine can carry", p)
		}
	})
}
