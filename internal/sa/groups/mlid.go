package groups

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

// MaxMLIDs is the number of multicast LIDs that there are.
const MaxMLIDs = mad.PermissiveLID - mad.FirstMulticastLID

// The last eighth of the MLIDs is kept for ports in fewer than modestGroups groups,
// so that no port can take them all.
const (
	reserveShare = 8
	modestGroups = 16
	// modestGuestGroups is the same for all virtual ports of one host together.
	modestGuestGroups = 64
)

// An mlidPool hands out the lowest free MLID, which keeps the switches' tables short.
type mlidPool struct {
	// groups counts the users of each MLID, from the first.
	groups []int32
	used   int
	// shared holds an MLID for each family of solicited-node groups.
	shared map[record.GID]uint16
}

// solicitedFamily is what the IPv6 solicited-node groups of one partition have in common.
func solicitedFamily(mgid record.GID) (record.GID, bool) {
	solicited := mgid.Signature() == record.SignatureIPv6 && mgid.GUID()>>24 == 0x1ff
	clear(mgid[13:])
	return mgid, solicited
}

// assign gives the group an MLID. There is a solicited-node group for each host, so those share
// one at the latest when half of the MLIDs are taken.
func (p *mlidPool) assign(group *record.Member, s *Settings, mayUseReserve bool) bool {
	if family, ok := solicitedFamily(*group.MGID()); ok && (s.ShareSolicited || 2*p.used >= s.MLIDs) {
		if mlid, ok := p.shared[family]; ok {
			group.SetMLID(mlid)
			return p.claim(group)
		}
	}
	free := slices.Index(p.groups, 0)
	if free < 0 {
		free = len(p.groups)
	}
	if free >= s.MLIDs || !mayUseReserve && p.used >= s.MLIDs-s.MLIDs/reserveShare {
		return false
	}
	group.SetMLID(mad.FirstMulticastLID + uint16(free))
	return p.claim(group)
}

// claim takes the MLID that the group names, if it is free or may be shared.
func (p *mlidPool) claim(group *record.Member) bool {
	i := int(group.MLID()) - mad.FirstMulticastLID
	if i < 0 || i >= MaxMLIDs {
		return false
	}
	if i >= len(p.groups) {
		p.groups = append(p.groups, make([]int32, i+1-len(p.groups))...)
	}
	family, solicited := solicitedFamily(*group.MGID())
	if p.groups[i] == 0 {
		p.used++
	} else if !solicited {
		return false
	}
	p.groups[i]++
	if solicited {
		p.shared[family] = group.MLID()
	}
	return true
}

func (p *mlidPool) release(group *record.Member) {
	i := group.MLID() - mad.FirstMulticastLID
	p.groups[i]--
	if p.groups[i] > 0 {
		return
	}
	p.used--
	if family, _ := solicitedFamily(*group.MGID()); p.shared[family] == group.MLID() {
		delete(p.shared, family)
	}
}
