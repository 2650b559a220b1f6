package lid

import (
	"encoding/binary"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// star is one switch with a host on each port. Host i has port GUID i and is node i.
func star(hosts int, capacity uint16) *subnet.Draft {
	net := subnet.NewDraft()
	add := func(kind mad.NodeType, ports int, guid uint64) int32 {
		info := mad.NodeInfo{2: byte(kind), 3: byte(ports)}
		binary.BigEndian.PutUint64(info[12:], guid)
		info.SetPortGUID(guid)
		return net.Add(&info)
	}
	sw := add(mad.Switch, hosts, 1000)
	binary.BigEndian.PutUint16(net.Edit(sw).Switch[:], capacity)
	for i := 1; i <= hosts; i++ {
		host := subnet.End{Node: add(mad.Adapter, 1, uint64(i)), Port: 1}
		net.Connect(subnet.End{Node: sw, Port: uint8(i)}, host)
		net.EditPort(host).GUID = uint64(i)
	}
	net.Local = subnet.End{Node: int32(hosts), Port: 1}
	return net
}

func TestLIDsAreAlignedUniqueAndKeptWhereLive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts, lmc := rapid.IntRange(1, 20).Draw(t, "hosts"), uint8(rapid.IntRange(0, 3).Draw(t, "lmc"))
		net, book, holders := star(hosts, 4096), Book{}, map[uint16]int{}
		anyLID := rapid.OneOf(rapid.Uint16Range(0, 40), rapid.Just[uint16](0xffff))
		for i := 1; i <= hosts; i++ {
			info, booked := &net.EditPort(subnet.End{Node: int32(i), Port: 1}).Info, anyLID.Draw(t, "booked")
			info.SetLID(anyLID.Draw(t, "held"))
			if book[uint64(i)] = (statedir.LIDRange{First: booked, Last: booked}); rapid.Bool().Draw(t, "active") {
				info.SetState(mad.Active)
				holders[info.LID()]++
			}
		}
		if _, faults := Assign(net, book, Rules{LMC: lmc}); len(faults) > 0 {
			t.Fatal(faults)
		}
		var used space
		for e, p := range net.EndPorts() {
			if !used.take(p.LID, p.LMC) || book[p.GUID].First != p.LID {
				t.Fatalf("%v has LID %d, and the book says %v", e, p.LID, book[p.GUID])
			}
			if live := p.Info.LID(); p.Info.State() == mad.Active && holders[live] == 1 && Legal(live, lmc) && p.LID != live {
				t.Fatalf("%v moved from its live LID %d to %d", e, live, p.LID)
			}
		}
		if changed, _ := Assign(net, book, Rules{LMC: lmc}); len(changed) > 0 {
			t.Fatalf("a second assignment moved %v", changed)
		}
	})
}

func TestAbsentPortsKeepTheirLIDsWhileThereIsRoom(t *testing.T) {
	for capacity, kept := range map[uint16]bool{6: true, 5: false} {
		book := Book{77: {First: 1, Last: 1}}
		if _, faults := Assign(star(3, capacity), book, Rules{}); len(faults) > 0 || (book[77].First == 1) != kept {
			t.Errorf("with %d entries: %v, %v", capacity, book, faults)
		}
	}
}

func TestTheManagerAndSwitchesComeFirstWhenLIDsRunOut(t *testing.T) {
	net := star(5, 3)
	_, faults := Assign(net, Book{}, Rules{})
	if len(faults) != 1 || net.Port(net.Local).LID == 0 || net.Nodes[0].Ports[0].LID == 0 {
		t.Errorf("faults %v, the manager has LID %d", faults, net.Port(net.Local).LID)
	}
}
