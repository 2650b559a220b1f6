package topology

import (
	"fmt"
	"math/rand/v2"

	"github.com/weft-sm/weft/hw/mad"
)

type shape interface {
	size() size
	build(*builder)
}

// A builder grows a fabric. Each cable takes a new port at both ends.
type builder struct {
	Fabric
	random          *rand.Rand
	switches, hosts int
	trunks          []End // one end of each cable between switches
}

// Generated nodes pose as Mellanox parts. GUIDs are spaced out because ibsim derives port GUIDs from them.
const (
	generatedVendor  = 0x2c9
	generatedSwitch  = 0xd2f0
	generatedAdapter = 0x101b
	switchGUIDs      = 0x0002c902_00000000
	hostGUIDs        = 0x0002c903_00000000
	guidSpacing      = 16
)

var generatedRate = mad.Rate{Lanes: 4, Speed: mad.EDR}

func (b *builder) add(node Node) int32 {
	node.SystemGUID, node.VendorID, node.Name = node.GUID, generatedVendor, node.standardName()
	b.Nodes = append(b.Nodes, node)
	return int32(len(b.Nodes) - 1)
}

// addSwitches adds n switches, described as prefix-0, prefix-1 and so on.
func (b *builder) addSwitches(n int, prefix string) []int32 {
	added := make([]int32, n)
	for i := range added {
		b.switches++
		guid := switchGUIDs + uint64(b.switches)*guidSpacing
		added[i] = b.add(Node{
			Type: mad.Switch, GUID: guid, DeviceID: generatedSwitch, EnhancedPort0: true,
			Description: fmt.Sprintf("%s-%d", prefix, i), Ports: []Port{{GUID: guid}},
		})
	}
	return added
}

func (b *builder) addHosts(n int, to ...int32) {
	for _, sw := range to {
		for range n {
			description := fmt.Sprintf("node%05d HCA-1", b.hosts)
			b.hosts++
			guid := hostGUIDs + uint64(b.hosts)*guidSpacing
			host := End{Port: 1, Node: b.add(Node{
				Type: mad.Adapter, GUID: guid, DeviceID: generatedAdapter,
				Description: description, Ports: []Port{{}, {GUID: guid + 1}},
			})}
			b.Connect(b.newPort(sw), host, generatedRate)
			if b.hosts == 1 {
				b.Origin = host
			}
		}
	}
}

func (b *builder) newPort(node int32) End {
	ports := &b.Nodes[node].Ports
	*ports = append(*ports, Port{})
	return End{node, uint8(len(*ports) - 1)}
}

// join lays a cable from one switch to each of the others.
func (b *builder) join(from int32, to ...int32) {
	for _, other := range to {
		near := b.newPort(from)
		b.Connect(near, b.newPort(other), generatedRate)
		b.trunks = append(b.trunks, near)
	}
}

// twoLevel cables every leaf to every spine.
type twoLevel struct{ leaves, spines, hosts int }

func (t twoLevel) size() size {
	return size{float64(t.leaves + t.spines), float64(t.leaves) * float64(t.hosts), float64(max(t.leaves, t.spines+t.hosts))}
}

func (t twoLevel) build(b *builder) { t.buildGroup(b, 0) }

func (t twoLevel) buildGroup(b *builder, group int) (spines []int32) {
	leaves := b.addSwitches(t.leaves, fmt.Sprint("leaf-", group))
	spines = b.addSwitches(t.spines, fmt.Sprint("spine-", group))
	for _, leaf := range leaves {
		b.addHosts(t.hosts, leaf)
		b.join(leaf, spines...)
	}
	return spines
}

// rails is a two-level tree in which each unit of servers has a leaf for each of their adapters.
type rails struct{ units, servers, rails int }

func (r rails) tree() twoLevel { return twoLevel{r.units * r.rails, r.servers, r.servers} }

func (r rails) size() size { return r.tree().size() }

func (r rails) build(b *builder) {
	r.tree().build(b)
	for i := range b.hosts {
		leaf, server := i/r.servers, i%r.servers
		b.Nodes[b.switches+i].Description = fmt.Sprintf("gpu%04d mlx5_%d", leaf/r.rails*r.servers+server, leaf%r.rails)
	}
}

// threeLevel joins two-level pods: the spines in one position share one plane of core switches.
type threeLevel struct{ half, pods int }

func (t threeLevel) size() size {
	half, pods := float64(t.half), float64(t.pods)
	return size{half*half + 2*half*pods, half * half * pods, max(2*half, pods)}
}

func (t threeLevel) build(b *builder) {
	cores := b.addSwitches(t.half*t.half, "core")
	for pod := range t.pods {
		for plane, spine := range (twoLevel{t.half, t.half, t.half}).buildGroup(b, pod) {
			b.join(spine, cores[plane*t.half:][:t.half]...)
		}
	}
}

// torus has two parallel cables in a ring of two, and none in a ring of one.
type torus struct {
	radix [3]int
	hosts int
}

func (t torus) size() size {
	s := size{switches: 1, radix: float64(t.hosts)}
	for _, n := range t.radix {
		s.switches *= float64(n)
		s.radix += float64(2 * min(n-1, 1))
	}
	s.hosts = s.switches * float64(t.hosts)
	return s
}

func (t torus) build(b *builder) {
	all := b.addSwitches(t.radix[0]*t.radix[1]*t.radix[2], "sw")
	step := 1
	for _, n := range t.radix {
		span := step * n
		for i := 0; n > 1 && i < len(all); i++ {
			b.join(all[i], all[i-i%span+(i+step)%span])
		}
		step = span
	}
	b.addHosts(t.hosts, all...)
}

// dragonfly has fully connected groups, and one cable between every two groups.
type dragonfly struct{ members, hosts, global int }

func (d dragonfly) size() size {
	switches := (float64(d.members)*float64(d.global) + 1) * float64(d.members)
	return size{switches, switches * float64(d.hosts), float64(d.members - 1 + d.hosts + d.global)}
}

func (d dragonfly) build(b *builder) {
	groups := make([][]int32, d.members*d.global+1)
	for g := range groups {
		groups[g] = b.addSwitches(d.members, fmt.Sprint("sw-", g))
		for i, sw := range groups[g] {
			b.addHosts(d.hosts, sw)
			b.join(sw, groups[g][:i]...)
		}
		for earlier := range g {
			b.join(groups[g][earlier/d.global], groups[earlier][(g-1)/d.global])
		}
	}
}

// dragonflyPlus has two-level groups. The spines in one position are fully connected.
type dragonflyPlus struct{ groups, leaves int }

func (d dragonflyPlus) size() size {
	groups, leaves := float64(d.groups), float64(d.leaves)
	return size{2 * leaves * groups, leaves * leaves * groups, leaves + max(leaves, groups-1)}
}

func (d dragonflyPlus) build(b *builder) {
	spines := make([][]int32, d.groups)
	for g := range spines {
		spines[g] = twoLevel{d.leaves, d.leaves, d.leaves}.buildGroup(b, g)
		for _, earlier := range spines[:g] {
			for i, spine := range spines[g] {
				b.join(spine, earlier[i])
			}
		}
	}
}

// shuffledRings is a random regular graph. Each ring visits every switch, so it is connected.
type shuffledRings struct{ switches, rings, hosts int }

func (r shuffledRings) size() size {
	return size{float64(r.switches), float64(r.switches) * float64(r.hosts), float64(2*r.rings + r.hosts)}
}

func (r shuffledRings) build(b *builder) {
	all := b.addSwitches(r.switches, "sw")
	b.addHosts(r.hosts, all...)
	for range r.rings {
		order := b.random.Perm(len(all))
		for i, at := range order {
			b.join(all[at], all[order[(i+1)%len(order)]])
		}
	}
}
