// Package qos reads the qos_* options and qos-policy.conf, finds the level of a path, and keeps
// the SL-to-VL and VL arbitration tables of ports.
package qos

import (
	"cmp"
	"slices"
	"sync"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// A Policy is the QoS options and the policy file, resolved. It is never changed.
type Policy struct {
	// Levels lists the file's named levels, also while QoS is off.
	Levels []*Level
	// References lists the ports that the file names.
	References []Reference

	enabled bool
	// shared holds the tables of each shape of port.
	shared     sync.Map
	freeSLBits uint8
	ports      [kinds]portSettings

	// lines are the file's.
	lines []textfile.Line
	rules []*rule
	// fallback is nil if there is no file.
	fallback *Level
}

// A Level is what a path gets. Its limits are the SA's codes, and 0 for none.
type Level struct {
	Name                    string
	SL, MTULimit, RateLimit uint8
	PacketLife              uint8
	HasPacketLife           bool
	At                      textfile.Position

	pkeys ranges
}

// AllowsPKey reports whether a path of this level may be in a partition.
func (l *Level) AllowsPKey(pkey uint16) bool {
	return l.pkeys == nil || l.pkeys.contains(uint64(pkey&^partition.Full))
}

// A Reference is a port name, or else a range of port GUIDs.
type Reference struct {
	At          textfile.Position
	PortName    string
	First, Last uint64
}

// A Query is a path between two end ports, and what its requester said about it.
type Query struct {
	Net                                *subnet.Subnet
	Source, Dest                       subnet.End
	ServiceID                          uint64
	PKey, QoSClass                     uint16
	HasServiceID, HasPKey, HasQoSClass bool
}

// A rule matches the queries that meet all its criteria. Nil is no criterion.
type rule struct {
	sources, destinations      []*group
	serviceIDs, classes, pkeys ranges
	level                      *Level
}

// A group is a set of end ports.
type group struct {
	guids, pkeys ranges
	names        map[portName]bool
	types        [mad.Router + 1]bool
	self         bool
}

type portName struct {
	description string
	port        uint8
}

// Load resolves the options and reads the policy file that c names, if any.
func Load(c *config.Config, partitions *partition.Policy) (p *Policy, warnings []string, err error) {
	var lines []textfile.Line
	if c.QoSPolicyFile != "" && (c.QoS || c.Given("qos_policy_file")) {
		if lines, err = textfile.Read(c.QoSPolicyFile); err != nil {
			return nil, nil, err
		}
		if len(lines) == 0 {
			warnings = []string{textfile.Position{File: c.QoSPolicyFile, Line: 1}.Sprintf("the file is empty, so no path gets a QoS level")}
		}
	}
	p, more, err := build(lines, c, partitions)
	return p, append(warnings, more...), err
}

// For returns the same file's policy beside other partitions.
func (p *Policy) For(c *config.Config, partitions *partition.Policy) (*Policy, error) {
	next, _, err := build(p.lines, c, partitions)
	return next, err
}

// Digest is the same for files that differ only in comments and spaces.
func (p *Policy) Digest() string { return textfile.Digest(p.lines)[:12] }

func build(lines []textfile.Line, c *config.Config, partitions *partition.Policy) (*Policy, []string, error) {
	p := &Policy{enabled: c.QoS, lines: lines}
	warnings := p.resolvePorts(c)
	if len(lines) > 0 {
		more, err := p.parse(lines, partitions)
		if err != nil {
			return nil, nil, err
		}
		warnings = append(warnings, more...)
		if !c.QoS {
			warnings = append(warnings, c.Where("qos_policy_file")+": the policy has no effect without QoS (-Q)")
		}
	}
	need := claimOf(c)
	if err := p.checkLanes(need, c, partitions); err != nil {
		return nil, nil, err
	}
	return p, append(warnings, p.yieldTo(need, c)...), nil
}

// Level returns the level of the first rule that matches, or nil if no policy file is in force.
// It does not allocate.
func (p *Policy) Level(q *Query) *Level {
	if !p.enabled {
		return nil
	}
	for _, r := range p.rules {
		if r.serviceIDs.admit(q.ServiceID, q.HasServiceID) && r.classes.admit(uint64(q.QoSClass), q.HasQoSClass) &&
			r.pkeys.admit(uint64(q.PKey&^partition.Full), q.HasPKey) &&
			anyHolds(r.sources, q.Net, q.Source) && anyHolds(r.destinations, q.Net, q.Dest) {
			return r.level
		}
	}
	return p.fallback
}

func anyHolds(groups []*group, net *subnet.Subnet, e subnet.End) bool {
	for _, g := range groups {
		if g.holds(net, e) {
			return true
		}
	}
	return groups == nil
}

func (g *group) holds(net *subnet.Subnet, e subnet.End) bool {
	node, port := net.Nodes[e.Node], net.Port(e)
	if g.types[min(node.Info.Type(), mad.Router)] || g.self && e == net.Local ||
		g.guids.contains(port.GUID) || g.names[portName{node.Description, e.Port}] {
		return true
	}
	return g.pkeys != nil && slices.ContainsFunc(port.PKeys, func(key uint16) bool {
		return key != 0 && g.pkeys.contains(uint64(key&^partition.Full))
	})
}

type span struct{ first, last uint64 }

// ranges are ordered and disjoint once merged.
type ranges []span

func (r ranges) merged() ranges {
	slices.SortFunc(r, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	var out ranges
	for _, s := range r {
		if last := len(out) - 1; last >= 0 && s.first <= out[last].last {
			out[last].last = max(out[last].last, s.last)
		} else {
			out = append(out, s)
		}
	}
	return out
}

func (r ranges) contains(n uint64) bool {
	i, _ := slices.BinarySearchFunc(r, n, func(s span, n uint64) int { return cmp.Compare(s.last, n) })
	return i < len(r) && r[i].first <= n
}

// admit applies a criterion, which a query that lacks the field fails.
func (r ranges) admit(n uint64, present bool) bool { return r == nil || present && r.contains(n) }
