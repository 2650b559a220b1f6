package sa_test

import (
	"bytes"
	"sync"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa/record"
)

func TestWithoutQoSTheTablesAreReadFromTheDevices(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		leaf := topology.End{Node: r.leaf(4).Node}
		r.Write(leaf, mad.AttrSLToVL, 2<<8|5, [64]byte{0x01, 0x23})
		r.Write(r.hosts[4], mad.AttrSLToVL, 0, [64]byte{0x32, 0x10})
		r.Write(leaf, mad.AttrVLArbitration, 3<<16|5, [64]byte{1, 200})
		c := r.up().client(0)
		if reads := r.sent(mad.Get, mad.AttrSLToVL) + r.sent(mad.Get, mad.AttrVLArbitration); reads > 0 {
			t.Errorf("bring-up read %d blocks", reads)
		}
		const hosts, leaves, spines = 16, 4, 2
		slToVLs, weights := c.table(record.AttrSLToVL, 0, nil), c.table(record.AttrVLArbitration, 0, nil)
		ports := func(sw int32) int { return len(r.Design.Nodes[sw].Ports) }
		atLeaf, atSpine := ports(leaf.Node), ports(r.Design.Port(topology.End{Node: leaf.Node, Port: 5}).Peer.Node)
		if len(slToVLs) != hosts+leaves*atLeaf*atLeaf+spines*atSpine*atSpine || len(weights) != 4*(hosts+leaves*atLeaf+spines*atSpine) {
			t.Errorf("there are %d and %d records", len(slToVLs), len(weights))
		}
		for _, rec := range slToVLs {
			if held := r.Read(r.owner(rec, 0), mad.AttrSLToVL, uint32(be.Uint16(rec[2:]))); !bytes.HasPrefix(held[:], rec[8:]) {
				t.Errorf("the record %x, but the port holds %x", rec, held[:8])
			}
		}
		for _, rec := range weights {
			held := r.Read(r.owner(rec, 0), mad.AttrVLArbitration, uint32(rec[3])<<16|uint32(rec[2]))
			if held == nil {
				held = new([64]byte)
			}
			if !bytes.Equal(held[:], rec[8:]) {
				t.Errorf("the record %x, but the port holds %x", rec, held)
			}
		}

		before := r.sent(mad.Get, mad.AttrSLToVL)
		one, err := c.ask(mad.Get, record.AttrSLToVL, 7, withLID(r.leafLID(4), 2, 5))
		if r.must(err); one[0][9] != 0x23 || r.sent(mad.Get, mad.AttrSLToVL) != before+1 {
			t.Errorf("got %x after %d SMPs", one, r.sent(mad.Get, mad.AttrSLToVL)-before)
		}
		if found := c.table(record.AttrSLToVL, 1<<4, withLID(0, 0, 0, 0, 0, 0, 0, 0x32, 0x10)); len(found) != 1 || be.Uint16(found[0]) != r.lid(4) {
			t.Errorf("a search by table found %x", found)
		}

		r.Filter(func(at topology.End, m mad.MAD) bool { return at == r.hosts[4] && m.Attr() == mad.AttrSLToVL })
		_, err = c.ask(mad.Get, record.AttrSLToVL, 1, withLID(r.lid(4)))
		r.refused("the table of a port that does not answer", err, record.NoRecords)
	})
}

func TestHostsCanHaveOnlySoMuchRead(t *testing.T) {
	bubble(t, "fattree2:24", func(r *rig) {
		c := r.up().client(1)
		if all := c.table(record.AttrSLToVL, 0, nil); len(all) > 0 || r.sent(mad.Get, mad.AttrSLToVL) > 0 {
			t.Errorf("a query of the whole fabric got %d records, after %d SMPs", len(all), r.sent(mad.Get, mad.AttrSLToVL))
		}
		// One host waits for a switch that ignores these SMPs. Another still gets its turn.
		r.Filter(func(at topology.End, m mad.MAD) bool { return at.Node == r.leaf(40).Node && m.Attr() == mad.AttrSLToVL })
		var flood sync.WaitGroup
		for range 100 {
			flood.Go(func() { _, _ = c.ask(mad.GetTable, record.AttrSLToVL, 1, withLID(r.leafLID(40))) })
		}
		r.rest()
		if got := r.client(2).table(record.AttrSLToVL, 1, withLID(r.lid(2))); len(got) != 1 {
			t.Errorf("another host got %x", got)
		}
		flood.Wait()
	})
}
