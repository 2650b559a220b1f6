package partition

import (
	"cmp"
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
		broadcast := d.flags
		broadcast.MGID, broadcast.At = broadcastMGID, d.at
		broadcast.scopes |= 1 << linkLocalScope
		groups = append([]groupLine{broadcast}, groups...)
	}
	for _, g := range groups {
		if err := g.completeIP(d); err != nil {
			b.warnings.Add(g.At, "%v; the group is left out, as in OpenSM", err)
			continue
		}
		g.PKey = d.key | Full
		for scope := range uint8(16) {
			if cmp.Or(g.scopes, 1<<linkLocalScope)&(1<<scope) != 0 {
				b.addGroup(g.Group, scope)
			}
		}
		if len(b.Groups) > maxGroups {
			return g.At.Errorf("more groups than the %d multicast LIDs", maxGroups)
		}
	}
	return nil
}

// completeIP checks an IPv4 or IPv6 group against its partition, and fills in its P_Key and Q_Key.
func (g *groupLine) completeIP(d *definition) error {
	if signature := binary.BigEndian.Uint16(g.MGID[2:]); signature != 0x401b && signature != 0x601b {
		return nil
	}
	switch key := binary.BigEndian.Uint16(g.MGID[4:]); {
	case key != 0 && key != d.key|Full:
		return fmt.Errorf("the IP group holds the P_Key %#04x; write its partition's, %04x, or 0", key, d.key|Full)
	case g.MTU != d.flags.MTU || g.Rate != d.flags.Rate:
		return fmt.Errorf("an IP group needs the mtu=%d and rate=%d of its partition", d.flags.MTU, d.flags.Rate)
	}
	binary.BigEndian.PutUint16(g.MGID[4:], d.key|Full)
	g.QKey = cmp.Or(g.QKey, ipoibQKey)
	return nil
}

func (b *builder) addGroup(g Group, scope uint8) {
	g.MGID[1], g.Scope = g.MGID[1]&0xf0|scope, scope
	i, seen := b.groupIndex[g.MGID]
	if !seen {
		b.groupIndex[g.MGID] = len(b.Groups)
		b.Groups = append(b.Groups, g)
		return
	}
	at := g.At
	g.At = b.Groups[i].At
	if g != b.Groups[i] {
		b.warnings.Add(at, "the group %s keeps the settings that line %d gave it", netip.AddrFrom16(g.MGID), g.At.Line)
	}
}
