package policy

import (
	"iter"
	"math"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/partition"
)

// Whom the partitions hold against.
const (
	Nobody = "nobody"
	// Users cannot send with a P_Key that their adapter's table lacks.
	Users = "users"
	// Root can, so that takes switch ports which check, and an M_Key that keeps them doing so.
	Root = "root"
)

// Isolation says whom the partitions hold against, and what keeps them from holding against more.
type Isolation struct {
	Against string
	Gaps    []string
	// SharedKey says why root could still open other ports with a key that its own port has seen.
	SharedKey string
}

// Limit records a gap, which leaves the partitions holding against nobody, or at most against users.
func (i *Isolation) Limit(against, gap string) {
	switch {
	case against == i.Against:
		i.Gaps = append(i.Gaps, gap)
	case i.Against != Nobody:
		i.Against, i.Gaps = against, []string{gap}
	}
}

func (i Isolation) String() string {
	whom := map[string]string{Nobody: "nobody: ", Users: "a host's users only: ", Root: "a host's root too"}
	if i.Against == Root && i.SharedKey != "" {
		whom[Root] += ", unless it takes the M_Key from its own port: " + i.SharedKey
	}
	return "the partitions hold against " + whom[i.Against] + strings.Join(i.Gaps, "; ")
}

// Isolation judges the policy for hosts with some P_Key tables, taking it that every device does as it is told.
// Exposed is what mkeys.History says.
func (p *Policy) Isolation(hosts iter.Seq[[]uint16], exposed bool) Isolation {
	c, i := p.Config, Isolation{Against: Root}
	divides := partition.Divides(hosts)
	switch {
	case !divides && c.PartitionConfigFile == "":
		i.Limit(Nobody, "there is no partition file")
	case !divides:
		i.Limit(Nobody, "one partition lets every host talk to every other")
	}
	if c.NoPartitionEnforcement || c.PartEnforce != "both" {
		i.Limit(Users, "part_enforce is not both")
	}
	if c.VirtEnabled == config.EnableVPorts {
		i.Limit(Users, "with virt_enabled 2, root can give a virtual port the GUID of one that is away, and so get its keys")
	}
	if c.MKey == 0 {
		i.Limit(Users, "no m_key is set")
		return i
	}
	if !c.MKeyPerPort {
		i.SharedKey = "m_key_per_port is not set"
	} else if exposed {
		i.SharedKey = "m_key has been the key of all ports"
	}
	for _, gap := range []struct {
		open bool
		why  string
	}{
		{c.MKey == math.MaxUint64, "an m_key of all ones is well known"},
		{c.MKeyProtectionLevel == 0, "at m_key_protection_level 0 the M_Key can be read"},
		{c.MKeyLeasePeriod != 0, "the M_Key can be read once m_key_lease_period runs out"},
		{c.PartEnforceOverflow == "open", "part_enforce_overflow is open"},
	} {
		if gap.open {
			i.Limit(Users, gap.why)
		}
	}
	return i
}

// HostKeys yields the P_Keys that the policy gives a fabric's adapters. With no fabric, those are
// the ports that the partition file names, and two more.
func (p *Policy) HostKeys(f *topology.Fabric) iter.Seq[[]uint16] {
	return func(yield func([]uint16) bool) {
		var hosts []partition.Port
		if f == nil {
			hosts = make([]partition.Port, 2)
			for guid := range p.Partitions.NamedGUIDs() {
				hosts = append(hosts, partition.Port{GUID: guid})
			}
		} else {
			for e, port := range f.EndPorts() {
				if f.Nodes[e.Node].Type == mad.Adapter {
					hosts = append(hosts, partition.Port{GUID: port.GUID, Self: e == f.Origin})
				}
			}
		}
		for _, host := range hosts {
			host.Type = mad.Adapter
			if !yield(p.Partitions.Keys(host).List) {
				return
			}
		}
	}
}
