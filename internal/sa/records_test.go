package sa_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// owner finds the port of a LID, or another port of the same switch, by asking the devices.
func (r *rig) owner(rec []byte, port uint8) topology.End {
	r.t.Helper()
	for _, e := range r.EndPorts(r.Design.Origin) {
		if r.PortInfo(e).LID() == be.Uint16(rec) {
			if e.Port == 0 {
				e.Port = port
			}
			return e
		}
	}
	r.t.Fatalf("no port has LID %d", be.Uint16(rec))
	return topology.End{}
}

func TestWholeTablesSayWhatTheDevicesHold(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.up(secretKey, "qos TRUE", "qos_sl2vl 0,1,2,3,0,1,2,3,0,1,2,3,0,1,2,3", r.partitions(tenants))
		c := r.client(0).trusted()
		c.broadcast(record.DefaultPKey)
		r.client(15).broadcast(record.DefaultPKey)
		r.rest()
		holds := func(e topology.End, attr mad.Attr, modifier uint32, got []byte) bool {
			held := r.Read(e, attr, modifier)
			return held != nil && bytes.HasPrefix(held[:], got) || held == nil && bytes.Count(got, []byte{0}) == len(got)
		}
		const switches, hosts, switchPorts = 6, 16, 4*6 + 2*4
		for _, kind := range []struct {
			attr    mad.Attr
			atLeast int
			right   func(rec []byte) bool
		}{
			{record.AttrNode, switches + hosts, func(rec []byte) bool {
				e := r.owner(rec, 0)
				return holds(e, mad.AttrNodeInfo, 0, rec[4:44]) && holds(e, mad.AttrNodeDescription, 0, rec[44:108])
			}},
			{record.AttrPortInfo, switches + hosts + switchPorts, func(rec []byte) bool {
				got, want := (*mad.PortInfo)(rec[4:]), r.PortInfo(r.owner(rec, rec[2]))
				return got.State() == want.State() && got.Rate() == want.Rate() && got.SMLID() == want.SMLID()
			}},
			{record.AttrSwitchInfo, switches, func(rec []byte) bool { return holds(r.owner(rec, 0), mad.AttrSwitchInfo, 0, rec[4:15]) }},
			{record.AttrLink, hosts + switchPorts, func(rec []byte) bool {
				return r.Design.Port(r.owner(rec, rec[2])).Peer == r.owner(rec[4:], rec[3])
			}},
			{record.AttrLFT, switches, func(rec []byte) bool {
				return bytes.Equal(rec[8:], r.LFT(r.owner(rec, 0).Node)[64*be.Uint16(rec[2:]):][:64])
			}},
			{record.AttrMFT, switches, func(rec []byte) bool {
				return holds(r.owner(rec, 0), mad.AttrMFT, uint32(rec[2]>>4)<<28|uint32(rec[3]), rec[8:])
			}},
			{record.AttrPKeyTable, switches + 4*hosts, func(rec []byte) bool {
				e, block := r.owner(rec, rec[4]), uint32(be.Uint16(rec[2:]))
				if r.Design.Nodes[e.Node].Type == mad.Switch {
					block |= uint32(e.Port) << 16
				}
				return holds(e, mad.AttrPKeyTable, block, rec[8:])
			}},
			{record.AttrSLToVL, hosts + switchPorts*5, func(rec []byte) bool {
				return holds(r.owner(rec, 0), mad.AttrSLToVL, uint32(be.Uint16(rec[2:])), rec[8:])
			}},
			{record.AttrVLArbitration, 4 * (hosts + switchPorts), func(rec []byte) bool {
				return holds(r.owner(rec, 0), mad.AttrVLArbitration, uint32(rec[3])<<16|uint32(rec[2]), rec[8:])
			}},
			{record.AttrGUIDInfo, switches + 4*hosts, func(rec []byte) bool {
				return holds(r.owner(rec, 0), mad.AttrGUIDInfo, uint32(rec[2]), rec[8:])
			}},
			{record.AttrSMInfo, 1, func(rec []byte) bool {
				sm := (*mad.SMInfo)(append(slices.Clone(rec[4:]), make([]byte, 64)...))
				return sm.GUID() == r.guid(0) && sm.State() == mad.SMMaster && sm.Key() == 0
			}},
			{record.AttrPath, (switches + hosts), func(rec []byte) bool { return (*record.Path)(rec).Reversible() }},
		} {
			records := c.table(kind.attr, 0, nil)
			if len(records) < kind.atLeast {
				t.Errorf("attribute %#x has %d records, want at least %d", uint16(kind.attr), len(records), kind.atLeast)
			}
			if i := slices.IndexFunc(records, func(rec []byte) bool { return !kind.right(rec) }); i >= 0 {
				t.Errorf("attribute %#x has the wrong record %x", uint16(kind.attr), records[i])
			}
		}
	})
}

func TestComponentsNarrowATable(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up("lmc 2").client(1)
		node := make([]byte, 112)
		node[6] = byte(mad.Switch)
		be.PutUint64(node[24:], r.guid(7))
		copy(node[44:], r.Design.Nodes[r.hosts[3].Node].Description)
		for _, q := range []struct {
			name     string
			attr     mad.Attr
			mask     record.Mask
			template []byte
			count    int
			firstLID uint16
		}{
			{"node by a LID above its base", record.AttrNode, 1, withLID(r.lid(7) + 3), 1, r.lid(7)},
			{"node by port GUID", record.AttrNode, 1 << 8, node, 1, r.lid(7)},
			{"node by description", record.AttrNode, 1 << 14, node, 1, r.lid(3)},
			{"nodes by type", record.AttrNode, 1 << 4, node, 6, 0},
			{"node by two components that disagree", record.AttrNode, 1<<4 | 1<<8, node, 0, 0},
			{"node by a LID that nobody has", record.AttrNode, 1, withLID(0xffff), 0, 0},
			{"one port of a switch", record.AttrPortInfo, 3, withLID(r.leafLID(1), 2), 1, r.leafLID(1)},
			{"link to a host", record.AttrLink, 1 << 3, append(make([]byte, 4), withLID(r.lid(9)+1)...), 1, r.leafLID(9)},
			{"one LFT block", record.AttrLFT, 3, withLID(r.leafLID(1), 0, 1), 1, r.leafLID(1)},
		} {
			records := c.table(q.attr, q.mask, q.template)
			if len(records) != q.count || q.firstLID != 0 && be.Uint16(records[0]) != q.firstLID {
				t.Errorf("%s: got %x, want %d records from LID %d", q.name, records, q.count, q.firstLID)
			}
		}
		_, err := c.ask(mad.Get, record.AttrNode, 0, nil)
		r.refused("a Get that matches many", err, record.TooManyRecords)
		_, err = c.ask(mad.Get, record.AttrNode, 1, withLID(999))
		r.refused("a Get that matches none", err, record.NoRecords)
	})
}

func TestUnsupportedRequestsGetAStatus(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up().client(1)
		for _, q := range []struct {
			method mad.Method
			attr   mad.Attr
			status mad.Status
		}{
			{mad.Set, record.AttrSMInfo, mad.StatusUnsupportedAttr},
			{mad.Get, record.AttrInformInfo, mad.StatusUnsupportedAttr},
			{mad.GetTable, record.AttrClassPortInfo, mad.StatusUnsupportedAttr},
			{mad.GetTable, 0x39, mad.StatusUnsupportedAttr},
			{mad.Get, 0xff35, mad.StatusUnsupportedAttr},
			{0x13, record.AttrPath, mad.StatusUnsupportedMethod},
		} {
			_, err := c.ask(q.method, q.attr, 0, nil)
			r.refused("an unsupported request", err, q.status)
		}
		old := record.NewRequest(mad.Get, record.AttrClassPortInfo, 0, nil)
		old.MAD[2] = 1
		_, err := c.Ask(old, simhost.JoinTimeout)
		r.refused("class version 1", err, mad.StatusBadVersion)
	})
}

func TestOnlyTrustedRequestsSeeKeys(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		const mKey = 0x1234
		c := r.up(secretKey, "m_key 0x1234").client(1)
		keyOf := func(c client) uint64 { return be.Uint64(c.table(record.AttrPortInfo, 1, withLID(r.lid(2)))[0][4:]) }
		if keyOf(c) != 0 || keyOf(c.trusted()) != mKey {
			t.Errorf("the M_Key shows as %#x, and as %#x when trusted", keyOf(c), keyOf(c.trusted()))
		}
		if guessed := c.table(record.AttrPortInfo, 1<<3, be.AppendUint64(make([]byte, 4), mKey)); len(guessed) > 0 {
			t.Error("an untrusted query can test a guess of the M_Key")
		}
		_, err := c.ask(mad.GetTable, record.AttrPKeyTable, 0, nil)
		r.refused("P_Key tables", err, record.Invalid)
		c.key = 2
		if _, err := c.ask(mad.Get, record.AttrClassPortInfo, 0, nil); !errors.Is(err, simhost.ErrTimeout) {
			t.Errorf("a request with a wrong key got %v", err)
		}
	})
}

func TestTableThatIsTooLargeIsRefused(t *testing.T) {
	bubble(t, "fattree2:24,2,32", func(r *rig) {
		c := r.up().client(1)
		_, err := c.ask(mad.GetTable, record.AttrPath, 0, nil)
		r.refused("all paths among 794 ports", err, record.NoResources)
		var from record.Path
		from.SetSLID(r.lid(1))
		if got := len(c.table(record.AttrPath, record.PathSLID, from[:])); got != 794 {
			t.Errorf("there are %d paths from one host", got)
		}
	})
}

func TestStandbyIsSilent(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		c := r.up("sm_priority 5").client(1)
		r.Start(r.hosts[4], r.state, "sm_priority 1")
		r.rest()
		if got := len(c.table(record.AttrSMInfo, 0, nil)); got != 2 {
			t.Errorf("%d managers are listed", got)
		}
		port, err := r.Attach(r.hosts[2])
		r.must(err)
		replies := collect(r, port)
		r.must(port.Send(pathGets(r, r.lid(4), 1)))
		if r.rest(); replies.Load() != 0 {
			t.Error("the standby answered")
		}
	})
}
