package sa_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

var be = binary.BigEndian

// tree has four leaves with four hosts each, and two spines.
const tree = "fattree2:4,2,4"

// A rig is a manager at host 0 of an embedded fabric.
type rig struct {
	*daemontest.Fabric
	t      testing.TB
	daemon *daemontest.Daemon
	state  *statedir.Dir
	hosts  []topology.End
}

// bubble runs a test on a fake clock, with a fabric that is still cold.
func bubble(t *testing.T, spec string, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) { test(newRig(t, daemontest.Load(t, spec), sim.Options{})) })
}

func newRig(t testing.TB, design *topology.Fabric, options sim.Options) *rig {
	return &rig{Fabric: daemontest.NewFabric(t, design, options), t: t, state: statedir.Memory(), hosts: simhost.Adapters(design)}
}

func (r *rig) up(options ...string) *rig {
	r.t.Helper()
	r.daemon = r.Start(r.Design.Origin, r.state, options...)
	r.daemon.WaitUp()
	return r
}

// rest lets the fake clock run until the manager has nothing left to do.
func (r *rig) rest() {
	time.Sleep(2 * time.Second)
	synctest.Wait()
}

func (r *rig) guid(host int) uint64    { return r.Design.Port(r.hosts[host]).GUID }
func (r *rig) gid(host int) record.GID { return record.NewGID(record.LinkLocalPrefix, r.guid(host)) }
func (r *rig) lid(host int) uint16     { return r.PortInfo(r.hosts[host]).LID() }

// leaf is the switch port to which a host is cabled.
func (r *rig) leaf(host int) topology.End { return r.Design.Port(r.hosts[host]).Peer }

func (r *rig) leafLID(host int) uint16 {
	return r.PortInfo(topology.End{Node: r.leaf(host).Node}).LID()
}

// trunks lists one end of each cable between switches.
func (r *rig) trunks() (ends []topology.End) {
	for i, n := range r.Design.Nodes {
		for number, p := range n.Ports {
			if n.Type == mad.Switch && p.Linked() && int(p.Peer.Node) > i && r.Design.Nodes[p.Peer.Node].Type == mad.Switch {
				ends = append(ends, topology.End{Node: int32(i), Port: uint8(number)})
			}
		}
	}
	return ends
}

// file writes a file in which %[1]x is the port GUID of host 1, and so on.
func (r *rig) file(text string) string {
	var guids []any
	for host := 1; host < len(r.hosts); host++ {
		guids = append(guids, r.guid(host))
	}
	path := filepath.Join(r.t.TempDir(), "file.conf")
	// The last verb keeps fmt from complaining of the GUIDs that the text does not use.
	r.must(os.WriteFile(path, fmt.Appendf(nil, text+"\n# %[1]x\n", guids...), 0o600))
	return path
}

// tenants puts hosts 1, 5 and 6 in partition 0x10, the last two as limited members,
// and hosts 2 and 9 in partition 0x20.
const tenants = `
Default=0x7fff, ipoib : ALL=limited, SELF=full;
A=0x10, ipoib : 0x%[1]x=full, 0x%[5]x=limited, 0x%[6]x=limited;
B=0x20, ipoib : 0x%[2]x=full, 0x%[9]x=full;`

func (r *rig) partitions(text string) string { return "partition_config_file " + r.file(text) }

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// refused fails the test unless err is an answer with the status.
func (r *rig) refused(what string, err error, status mad.Status) {
	r.t.Helper()
	if !errors.Is(err, simhost.Refusal(status)) {
		r.t.Errorf("%s: got %v, want status %#04x", what, err, uint16(status))
	}
}

func (r *rig) fleet(options simhost.Options) *simhost.Fleet {
	fleet := simhost.Start(r.Fabric.Fabric, options)
	r.t.Cleanup(fleet.Stop)
	return fleet
}

// A client is a host's way to the SA.
type client struct {
	*simhost.Client
	rig *rig
	key uint64
}

func (r *rig) client(host int) client {
	c, err := simhost.Dial(r.Fabric.Fabric, r.hosts[host])
	r.must(err)
	r.t.Cleanup(c.Close)
	return client{Client: c, rig: r}
}

// secretKey is the option under which a trusted client is answered.
const secretKey = "sa_key 0x5ec2e7"

func (c client) trusted() client   { return client{c.Client, c.rig, 0x5ec2e7} }
func (c client) wellKnown() client { return client{c.Client, c.rig, 1} }

func (c client) ask(method mad.Method, attr mad.Attr, mask record.Mask, template []byte) ([][]byte, error) {
	request := record.NewRequest(method, attr, mask, template)
	request.SetKey(c.key)
	return c.Ask(request, simhost.JoinTimeout)
}

func (c client) table(attr mad.Attr, mask record.Mask, template []byte) [][]byte {
	c.rig.t.Helper()
	records, err := c.ask(mad.GetTable, attr, mask, template)
	c.rig.must(err)
	return records
}

func (c client) broadcast(pkey uint16) record.Member {
	c.rig.t.Helper()
	group, err := c.JoinBroadcast(pkey)
	c.rig.must(err)
	return group
}

func (c client) join(terms record.Member, mgid record.GID, state record.JoinState) record.Member {
	c.rig.t.Helper()
	group, err := c.Join(terms, mgid, state)
	c.rig.must(err)
	return group
}

func withLID(lid uint16, rest ...byte) []byte { return append(be.AppendUint16(nil, lid), rest...) }

func ipGroup(pkey uint16, number int) record.GID {
	return record.IPoIBGroup(record.LinkScope, record.SignatureIPv4, pkey, 0x100+uint64(number))
}

// receivers lists the hosts that get a packet which one sends to a group, once for each copy.
func (r *rig) receivers(sender int, group record.Member) (hosts []int) {
	r.t.Helper()
	delivery := r.Trace(r.hosts[sender], sim.Probe{LID: group.MLID(), PKey: group.PKey()})
	if delivery.Looped {
		r.t.Errorf("a packet to %s loops", *group.MGID())
	}
	for _, at := range delivery.Receivers {
		hosts = append(hosts, slices.Index(r.hosts, at))
	}
	slices.Sort(hosts)
	return hosts
}

func (r *rig) reaches(sender int, group record.Member, want ...int) {
	r.t.Helper()
	r.rest()
	if got := r.receivers(sender, group); !slices.Equal(got, want) {
		r.t.Errorf("host %d's packet to %s reaches hosts %v, want %v", sender, *group.MGID(), got, want)
	}
}

func (r *rig) sent(method mad.Method, attr mad.Attr) int {
	return r.Counts()[sim.Kind{SMP: true, Method: method, Attr: attr}]
}
