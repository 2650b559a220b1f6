package subnet

import (
	"encoding/binary"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
)

// Both the list of switches and a Cabling are kept up by what changes, and must equal what a full pass finds.
func TestWhatIsFollowedEqualsAFreshLook(t *testing.T) {
	random, d := rand.New(rand.NewPCG(1, 1)), NewDraft()
	var cabling Cabling
	var snapshots []*Subnet
	for guid := range uint64(500) {
		i := int32(random.IntN(40))
		switch {
		case int(i) >= len(d.Nodes) || d.Nodes[i] == nil:
			info := mad.NodeInfo{2: byte(mad.Adapter) + byte(random.IntN(2)), 3: 3} // or a switch, with three ports
			binary.BigEndian.PutUint64(info[12:], guid+1)
			d.Add(&info)
		case random.IntN(4) == 0:
			d.Remove(i)
		default:
			d.EditPort(End{Node: i, Port: uint8(1 + random.IntN(3))}).Info.SetState([]mad.PortState{mad.Down, mad.Active}[random.IntN(2)])
		}
		if random.IntN(3) == 0 {
			s := d.Snapshot()
			snapshots = append(snapshots, s)
			if graph, unread := cabling.Of(s); !slices.Equal(unread, s.Unread()) || !reflect.DeepEqual(graph, s.Topology()) {
				t.Fatalf("after %d changes the unread ports are %v, not %v, or the graphs differ", guid, unread, s.Unread())
			}
		}
	}
	for _, s := range snapshots {
		var listed, all []int32
		for i := range s.Switches() {
			listed = append(listed, i)
		}
		for i, n := range s.All() {
			if n.IsSwitch() {
				all = append(all, i)
			}
		}
		if !slices.Equal(listed, all) {
			t.Fatalf("the switches are %v, not %v", listed, all)
		}
	}
}
