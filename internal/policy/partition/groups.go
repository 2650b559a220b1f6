package partition

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/weft-sm/weft/hw/mad"
)

const (
	ipoibQKey      = 0x0b1b
	linkLocalScope = 2
	maxGroups      = mad.PermissiveLID - mad.FirstMulticastLID
)

var broadcastMGID = netip.MustParseAddr("ff12:401b::ffff:ffff").As16()

func (b *builder) addGroups(d *definition) error {
	groups := d.groups
	if d.ipoib {
		// Linux joins the link-local group, whatever other scopes are asked for.
		broadcast := groupLine{at: d.at, mgid: broadcastMGID, flags: d.flags}
		broadcast.flags.scopes |= 1 << linkLocalScope
		groups = append([]groupLine{broadcast}, groups...)
	}
	for _, g := range groups {
		if err := g.completeIP(d); err != nil {
			b.warnings.Add(g.at, "%v; the group is left out, as in OpenSM", err)
			continue
		}
		if g.flags.scopes == 0 {
			g.flags.scopes = 1 << linkLocalScope
		}
		for scope := range uint8(16) {
			if g.flags.scopes&(1<<scope) != 0 {
				b.addGroup(g, d.key|Full, scope)
			}
		}
		if len(b.Groups) > maxGroups {
			return g.at.Errorf("more groups than the %d multicast LIDs", maxGroups)
		}
	}
	return nil
}

// completeIP checks an IPv4 or IPv6 group against its partition, and fills in its P_Key and Q_Key.
func (g *groupLine) completeIP(d *definition) error {
	if signature := binary.BigEndian.Uint16(g.mgid[2:]); signature != 0x401b && signature != 0x601b {
		return nil
	}
	switch key := binary.BigEndian.Uint16(g.mgid[4:]); {
	case key != 0 && key != d.key|Full:
		return fmt.Errorf("the IP group holds the P_Key %#04x; write its partition's, %04x, or 0", key, d.key|Full)
	case g.flags.mtu != d.flags.mtu || g.flags.rate != d.flags.rate:
		return fmt.Errorf("an IP group needs the mtu=%d and rate=%d of its partition", d.flags.mtu, d.flags.rate)
	}
	binary.BigEndian.PutUint16(g.mgid[4:], d.key|Full)
	if g.flags.qkey == 0 {
		g.flags.qkey = ipoibQKey
	}
	return nil
}

func (b *builder) addGroup(g groupLine, pkey uint16, scope uint8) {
	f := g.flags
	g.mgid[1] = g.mgid[1]&0xf0 | scope
	group := Group{
		MGID: g.mgid, PKey: pkey, QKey: f.qkey, FlowLabel: f.flowLabel,
		MTU: f.mtu, Rate: f.rate, SL: f.sl, TClass: f.tclass, Scope: scope, At: g.at,
	}
	i, seen := b.groupIndex[g.mgid]
	if !seen {
		b.groupIndex[g.mgid] = len(b.Groups)
		b.Groups = append(b.Groups, group)
		return
	}
	group.At = b.Groups[i].At
	if group != b.Groups[i] {
		b.warnings.Add(g.at, "the group %s keeps the settings that line %d gave it", netip.AddrFrom16(g.mgid), group.At.Line)
	}
}
