package sa_test

import (
	"cmp"
	"testing"
	"testing/synctest"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// A portInfoEditor changes what the manager reads of ports.
type portInfoEditor struct {
	hw.Transport
	edit func(*mad.PortInfo)
}

func (e portInfoEditor) Receive(packets []hw.Packet) (int, error) {
	n, err := e.Transport.Receive(packets)
	for _, p := range packets[:n] {
		if p.MAD.Class().IsSMP() && p.MAD.Attr() == mad.AttrPortInfo {
			e.edit((*mad.PortInfo)(p.MAD.Data()))
		}
	}
	return n, err
}

// atRate runs a test on a tree whose links all have one rate.
func atRate(t *testing.T, rate mad.Rate, edit func(*mad.PortInfo), test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		design := daemontest.Load(t, tree)
		for i, n := range design.Nodes {
			for number, p := range n.Ports {
				if p.Linked() {
					design.Connect(topology.End{Node: int32(i), Port: uint8(number)}, p.Peer, rate)
				}
			}
		}
		r := newRig(t, design, sim.Options{})
		r.Wrap = func(t hw.Transport) hw.Transport { return portInfoEditor{t, edit} }
		test(r)
	})
}

func TestRateCodesAreOnesThatTheHostsCanDecode(t *testing.T) {
	const twoLanes, hdr, ndr, xdr, all = 0x10, 0x20, 0x400, 0x1000, 0x1c30
	for _, c := range []struct {
		lanes         uint8
		speed         mad.Speed
		capabilities2 uint16
		option        string
		gbps          float64
	}{
		{2, mad.FDR, 0, "", 25},
		{2, mad.FDR, twoLanes, "", 28},
		{2, mad.EDR, 0, "", 40},
		{1, mad.HDR, hdr, "", 50},
		{4, mad.NDR, twoLanes, "", 300},
		{4, mad.NDR, ndr, "", 400},
		{4, mad.XDR, twoLanes | hdr, "", 600},
		{4, mad.XDR, ndr, "", 800},
		{8, mad.XDR, ndr, "", 1200},
		{8, mad.XDR, xdr, "", 1600},
		{4, mad.NDR, all, "max_rate_enum 18", 300},
		{1, mad.HDR, all, "max_rate_enum 18", 40},
		{4, mad.NDR, all, "use_original_extended_sa_rates_only TRUE", 300},
	} {
		t.Run("", func(t *testing.T) {
			edit := func(info *mad.PortInfo) { be.PutUint16(info[60:], c.capabilities2) }
			atRate(t, mad.Rate{Lanes: c.lanes, Speed: c.speed}, edit, func(r *rig) {
				host := r.up(cmp.Or(c.option, "lmc 0")).client(1)
				path, err := host.Path(r.gid(9), record.DefaultPKey)
				r.must(err)
				wish := host.broadcast(record.DefaultPKey)
				*wish.MGID() = record.GID{}
				created, err := host.ask(mad.Set, record.AttrMember, record.ToCreate, wish[:])
				r.must(err)
				if ofPath, ofGroup := record.Gbps(path.Rate().Code()), record.Gbps((*record.Member)(created[0]).Rate().Code()); ofPath != c.gbps || ofGroup != c.gbps {
					r.t.Errorf("%+v: the path runs at %v Gb/s and a new group at %v", c, ofPath, ofGroup)
				}
			})
		})
	}
}

func TestReversiblePathSuitsItsOlderEnd(t *testing.T) {
	const old, gbps56 = 4, 12 // a LID and a rate code
	edit := func(info *mad.PortInfo) {
		if info.LID() == old {
			be.PutUint16(info[60:], 0)
		}
	}
	atRate(t, mad.Rate{Lanes: 4, Speed: mad.NDR}, edit, func(r *rig) {
		c, wish := r.up().client(9), new(record.Path)
		wish.SetSLID(r.lid(9))
		wish.SetDLID(old)
		for selector, want := range map[record.Wish]float64{record.Best: 300, record.Below | gbps56: 40} {
			wish.SetRate(selector)
			if paths := c.paths(record.PathSLID|record.PathDLID|record.PathRate, wish); len(paths) != 1 || record.Gbps(paths[0].Rate().Code()) != want {
				r.t.Errorf("the paths are %x, want one at %v Gb/s", paths, want)
			}
		}
	})
}

func TestMaxRateEnumLowersPathsAndConfiguredGroupsAsOpenSMDoes(t *testing.T) {
	atRate(t, mad.Rate{Lanes: 4, Speed: mad.NDR}, func(*mad.PortInfo) {}, func(r *rig) {
		const gbps100 = 16
		c := r.up("max_rate_enum 16", r.partitions("Default=0x7fff, ipoib, rate=25 : ALL=full;")).client(1)
		path, err := c.Path(r.gid(9), record.DefaultPKey)
		r.must(err)
		if group := c.broadcast(record.DefaultPKey); path.Rate().Code() != gbps100 || group.Rate().Code() != gbps100 {
			r.t.Errorf("the path has rate code %d and the group %d", path.Rate().Code(), group.Rate().Code())
		}
	})
}

func TestPortInfoRecordShowsQDRUnlessItsOptionsAskForExtendedSpeeds(t *testing.T) {
	const sdr, qdr, byOptions = 1, 4, 1 << 2
	edit := func(info *mad.PortInfo) { info[32], info[35] = sdr<<4|info[32]&0x0f, sdr<<4|sdr }
	atRate(t, mad.Rate{Lanes: 4, Speed: mad.EDR}, edit, func(r *rig) {
		c := r.up().client(1)
		for _, q := range []struct {
			mask            record.Mask
			options, speeds uint8
		}{{0, 0, sdr | qdr}, {byOptions, 0, sdr | qdr}, {byOptions, 0x80, sdr}} {
			rec := c.table(record.AttrPortInfo, 1|q.mask, withLID(r.lid(2), 0, q.options))[0]
			info := (*mad.PortInfo)(rec[4:])
			if rec[3] != q.options || info.SpeedsSupported() != q.speeds || info[35] != q.speeds<<4|q.speeds || info.Rate().Speed != mad.EDR {
				r.t.Errorf("%+v gives %x", q, rec)
			}
		}
	})
}
