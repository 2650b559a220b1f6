package perfmgr

import (
	"encoding/binary"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
)

// agent addresses a port's performance agent.
func agent(net *subnet.Subnet, e subnet.End) smp.Target {
	return smp.Agent(net, e, mad.ClassPerformance)
}

// pKeyIndex finds the manager's strongest key for a partition.
func pKeyIndex(net *subnet.Subnet, pkey uint16) (uint16, bool) {
	keys := record.PKeys(net.Port(net.Local).PKeys)
	if key := keys.Find(pkey); key != 0 {
		return uint16(slices.Index(keys, key)), true
	}
	return 0, false
}

// followingRedirects sends an op once more if its agent answers with another address.
// Nothing is remembered, since such agents are rare and their QP changes when they restart.
func followingRedirects(x smp.Exchange, net *subnet.Subnet) smp.Exchange {
	return func(ops []smp.Op) {
		asked := slices.Clone(ops)
		x(ops)
		var again []smp.Op
		var places []int
		for i := range ops {
			if to, ok := redirection(net, &ops[i]); ok {
				asked[i].Target = to
				again, places = append(again, asked[i]), append(places, i)
			}
		}
		if len(again) > 0 {
			x(again)
		}
		for j, i := range places {
			ops[i] = again[j]
		}
	}
}

// redirection reads the address in a ClassPortInfo. OpenSM follows one to any LID, but then a host
// could have the manager clear another node's counters, or send to the QPs of another tenant.
func redirection(net *subnet.Subnet, op *smp.Op) (to smp.Target, ok bool) {
	const gsiQKey = 0x80010000
	if op.Lost || op.Status != mad.StatusRedirect {
		return to, false
	}
	be, info := binary.BigEndian, op.Data[:]
	to = op.Target
	to.LID, to.QP = be.Uint16(info[28:]), be.Uint32(info[32:])&0xffffff
	to.PKeyIndex, ok = pKeyIndex(net, be.Uint16(info[30:]))
	asked, _ := net.ByLID(op.LID)
	named, exists := net.ByLID(to.LID)
	return to, ok && exists && named.Node == asked.Node && to.QP != 0 && be.Uint32(info[36:]) == gsiQKey
}
