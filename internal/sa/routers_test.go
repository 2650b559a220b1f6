package sa_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

// withRouters makes hosts 7 and 15 routers. The second has the higher GUID, but the lower last byte.
func withRouters(t *testing.T) *rig {
	design := daemontest.Load(t, tree)
	hosts := newRig(t, design, sim.Options{}).hosts
	for _, host := range []int{7, 15} {
		design.Nodes[hosts[host].Node].Type = mad.Router
	}
	design.Port(hosts[7]).GUID, design.Port(hosts[15]).GUID = 0xa09, 0xb01
	r := newRig(t, design, sim.Options{Device: func(_ int32, d *sim.Device) { d.WithholdsSpeeds = false }})
	r.hosts = hosts
	return r
}

// via returns the host by which a client is told to reach another subnet, or -1.
func (c client) via(prefix uint64, pkey uint16) int {
	c.rig.t.Helper()
	to := record.NewGID(prefix, 0x77)
	p, err := c.Path(to, pkey)
	if err != nil {
		c.rig.refused("a path to another subnet", err, record.NoRecords)
		return -1
	}
	if hopLimit := p[47]; *p.DGID() != to || hopLimit != 255 {
		c.rig.t.Errorf("the path to %s has DGID %s and hop limit %d", to, p.DGID(), hopLimit)
	}
	for host := range c.rig.hosts {
		if c.rig.lid(host) == p.DLID() {
			return host
		}
	}
	return -2
}

func TestPathsToOtherSubnetsTakeTheFirstRouterInService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withRouters(t)
		file := r.file("fec0000000000001 a09\nfec0000000000001 b01\nfec0000000000002 %[2]x\nfec0000000000003 *\nfe80000000000004 *")
		r.up("prefix_routes_file "+file, r.partitions("Default=0x7fff : ALL=limited, SELF=full; A=0x10 : 0x%[1]x=full, 0xa09, 0xb01; B=0x20 : 0x%[3]x=full, 0xa09;"))
		a, b, stranger := r.client(1), r.client(3), r.client(4)
		want := func(when, want string) {
			t.Helper()
			const other = 0xfec0 << 48
			got := fmt.Sprint(a.via(other|1, 0x8010), a.via(other|2, 0x8010), a.via(other|3, 0x8010), a.via(other|9, 0x8010), a.via(0xfe80<<48|4, 0x8010),
				b.via(other|3, 0x8020), stranger.via(other|1, 0x7fff))
			if got != want {
				t.Errorf("%s the routers are %s, want %s", when, got, want)
			}
		}
		want("at first", "7 -1 15 -1 -1 7 -1")
		r.Cut(r.hosts[7])
		r.rest()
		want("without router 7", "15 -1 15 -1 -1 -1 -1")
		r.must(os.WriteFile(file, []byte("* *\n"), 0o600))
		r.must(r.daemon.Reload(t.Context()))
		want("after a reload", "15 15 15 15 -1 -1 -1")
	})
}

// weft takes over OpenSM's fabric, and so keeps its LIDs.
func TestPathsToOtherSubnetsEqualOpenSMs(t *testing.T) {
	l, r := lab.New(t, "opensm"), withRouters(t)
	r.Serve(l)
	file := r.file("fec0000000000001 a09\n0xfec0000000000002 0xb01\nfec0000000000003 *\nfec0000000000004 %[2]x\nfec0000000000005 999")
	answers := func() map[string]string {
		all, c := map[string]string{}, r.client(1)
		for _, prefix := range []uint64{0xfec0<<48 | 1, 0xfec0<<48 | 2, 0xfec0<<48 | 3, 0xfec0<<48 | 4, 0xfec0<<48 | 5, 0xfec0<<48 | 6, 0xfe80<<48 | 1} {
			var wish record.Path
			*wish.SGID(), *wish.DGID() = r.gid(1), record.NewGID(prefix, 0x77)
			wish.SetSLID(r.lid(1))
			wish.SetDLID(r.lid(7))
			wish.SetPKey(0xffff)
			wish.SetReversible()
			wish.SetCount(1)
			for _, mask := range []record.Mask{record.PathSGID, record.PathSLID, record.PathSGID | record.PathDLID, record.PathSGID | record.PathPKey | record.PathReversible} {
				for _, method := range []mad.Method{mad.Get, mad.GetTable} {
					records, err := c.ask(method, record.AttrPath, mask|record.PathDGID|record.PathCount, wish[:])
					all[fmt.Sprintf("%x %#x %#x", prefix, mask, method)] = fmt.Sprintf("%x %v", records, err)
				}
			}
		}
		return all
	}
	opensm, err := l.StartOpenSM("", "--prefix_routes_file", file)
	r.must(err)
	r.must(opensm.WaitFor("SUBNET UP", time.Minute))
	theirs := answers()
	opensm.Stop()
	r.up("prefix_routes_file " + file)
	if diff := cmp.Diff(theirs, answers()); diff != "" {
		t.Errorf("(-OpenSM +weft):\n%s", diff)
	}
	if got := theirs["fec0000000000003 0x8 0x1"]; !strings.Contains(got, "fec00000000000030000000000000077") {
		t.Errorf("OpenSM gave no path: %s", got)
	}
}
