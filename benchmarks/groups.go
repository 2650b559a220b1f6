package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

// storagePKey is that of the second partition.
const storagePKey = 0x8010

// joinGroups puts every host in the groups that IPoIB needs in both partitions, so that the cases
// after it run with multicast. The simulators' hosts do not speak, so the probe joins for them.
func (s *session) joinGroups() error {
	l := s.layout
	for _, pkey := range []uint16{record.DefaultPKey, storagePKey} {
		var terms record.Member
		join := func(components record.Mask, name func(guid uint64) record.GID) error {
			return s.probe.ask(len(l.hosts), func(i int, packet *hw.Packet) {
				wish, guid := terms.Group(), l.Port(l.hosts[i]).GUID
				*wish.MGID(), *wish.PortGID() = name(guid), record.NewGID(record.LinkLocalPrefix, guid)
				wish.SetState(record.JoinFull)
				packet.MAD = record.NewRequest(mad.Set, record.AttrMember, components, wish[:]).MAD
				packet.Peer = hw.Address{LID: l.Port(l.Origin).LID, QP: 1}
			}, func(_ int, answer mad.MAD) { terms = record.Member(answer[mad.SAHeaderSize:]) })
		}
		if err := join(record.ToJoin, func(uint64) record.GID { return record.BroadcastGroup(record.LinkScope, pkey) }); err != nil {
			return err
		}
		if err := join(record.ToCreate, func(guid uint64) record.GID {
			return record.IPoIBGroup(record.LinkScope, record.SignatureIPv6, pkey, 0x1ff<<24|guid&0xffffff)
		}); err != nil {
			return err
		}
	}
	s.joined = true
	return nil
}

// checkBroadcast reads from each leaf whether it copies the first MLID, a broadcast group's, to its hosts.
func (s *session) checkBroadcast() (missing int, err error) {
	const portsPerPosition = 16
	l := s.layout
	err = s.probe.ask(len(l.hosts), func(i int, packet *hw.Packet) {
		leaf := l.Port(l.hosts[i]).Peer
		get(packet, l.routes[leaf.Node], mad.AttrMFT, int(leaf.Port/portsPerPosition)<<28)
	}, func(i int, answer mad.MAD) {
		ports := uint16(answer.Data()[0])<<8 | uint16(answer.Data()[1])
		missing += int(^ports >> (l.Port(l.hosts[i]).Peer.Port % portsPerPosition) & 1)
	})
	return missing, err
}

func (s *session) measureJoins() error {
	start := time.Now()
	if err := errors.Join(s.joinGroups(), s.manager.settle()); err != nil {
		return err
	}
	took := time.Since(start) - restingTime
	if missing, err := s.checkBroadcast(); err != nil || missing > 0 {
		return errors.Join(err, fmt.Errorf("%d hosts get no broadcasts", missing))
	}
	_, peak, err := s.manager.memory()
	s.record.add(joinTime, took.Seconds())
	s.record.add(joinPeakMemory, peak)
	return err
}
