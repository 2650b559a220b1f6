package inspect

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/nodename"
	"github.com/weft-sm/weft/internal/subnet"
)

// star cables adapters to one switch. The nth has the node GUID 0xn0, and the port GUID 0xn1.
func star(names nodename.Map, descriptions ...string) *Fabric {
	net := subnet.NewDraft()
	add := func(kind mad.NodeType, ports int, guid uint64) int32 {
		var info mad.NodeInfo
		info[2], info[3], info[19] = byte(kind), byte(ports), byte(guid)
		return net.Add(&info)
	}
	sw := add(mad.Switch, len(descriptions), 0xf0)
	net.Edit(sw).Description = "gpu1 leaf"
	for i, description := range descriptions {
		host := subnet.End{Node: add(mad.Adapter, 2, uint64(i+1)<<4), Port: 1}
		net.Connect(host, subnet.End{Node: sw, Port: uint8(i + 1)})
		net.Edit(host.Node).Description, net.EditPort(host).GUID = description, uint64(i+1)<<4|1
	}
	return &Fabric{Subnet: net.Snapshot(), Names: names}
}

func TestServers(t *testing.T) {
	f := star(nodename.Map{0x50: "store1 a", 0x90: "store2 a"},
		"gpu1 mlx5_10", "gpu1 mlx5_2", "GPU2.example.org mlx5_0", "gpu10 mlx5_0", "gpu2 mlx5_9", "store1 mlx5_0", "store2 mlx5_0")
	for args, want := range map[string]string{
		"gpu1":                 "[{gpu1 [21 11]}]",
		"gpu[10,2],gpu1|gpu10": "[{gpu10 [41]} {gpu2 [31]} {gpu1 [21 11]}]",
		"gpu1 mlx5_10":         "[{gpu1 mlx5_10 [11]}]",
		"gpu10 gpu2":           "[{gpu10 [41]} {gpu2 [31]}]",
		"0x41|0x30|0x999":      "[{0x41 [41]} {0x30 [31]} {0x999 [999]}]",
		// Neither host can claim a name of the map, not even while its owner is away.
		"store1":   "[{store1 [51]}]",
		"store2":   `[{store2 []}] no adapter in the fabric belongs to "store2"`,
		"gpu[2-4]": `[{gpu2 [31]} {gpu3 []} {gpu4 []}] no adapter in the fabric belongs to "gpu[3-4]" (2 names)`,
	} {
		servers, err := f.Servers(strings.Split(args, "|")...)
		var got []string
		for _, s := range servers {
			got = append(got, fmt.Sprintf("{%s %x}", s.Name, s.Ports))
		}
		text := fmt.Sprint(got)
		if errors.Is(err, ErrNoServer) {
			text += " " + err.Error()
		}
		if !strings.HasPrefix(text, want) || (err == nil) != strings.HasSuffix(want, "]") {
			t.Errorf("%s gave %s, %v", args, text, err)
		}
	}
	for _, args := range [][]string{nil, {" "}, {"gpu[1"}, {"a[1-40000]", "b[1-40000]"}} {
		if _, err := f.Servers(args...); err == nil || errors.Is(err, ErrNoServer) {
			t.Errorf("%q gave %v", args, err)
		}
	}
}
