package subnet

import (
	"encoding/binary"

	"github.com/weft-sm/weft/hw/mad"
)

// One MFT attribute holds one position, which is 16 ports, of a block of 32 MLIDs.
const (
	MFTBlockSize = 32
	positionSize = 16
)

// A PortMask holds the ports to which a switch copies one MLID's packets, by position.
type PortMask [16]uint16

func (s *PortMask) Add(port uint8)      { s[port/positionSize] |= 1 << (port % positionSize) }
func (s *PortMask) Has(port uint8) bool { return s[port/positionSize]>>(port%positionSize)&1 != 0 }
func (s *PortMask) Remove(port uint8)   { s[port/positionSize] &^= 1 << (port % positionSize) }

// A MFTBlock is one switch's entries for 32 MLIDs. It is immutable once shared.
type MFTBlock [MFTBlockSize]PortMask

// MFTPositions is the number of attributes that each of a switch's blocks takes.
func (n *Node) MFTPositions() int { return int(n.Info.Ports())/positionSize + 1 }

// Attribute encodes one position of the block.
func (b *MFTBlock) Attribute(position int) (data [mad.DataSize]byte) {
	for i := range b {
		binary.BigEndian.PutUint16(data[2*i:], b[i][position])
	}
	return data
}

// Ports lists the ports of the block's ith MLID.
func (b *MFTBlock) Ports(i int) (ports []uint8) {
	for port := range len(PortMask{}) * positionSize {
		if b[i][port/positionSize]>>(port%positionSize)&1 != 0 {
			ports = append(ports, uint8(port))
		}
	}
	return ports
}

// EmptyMFTBlock forwards nothing.
var EmptyMFTBlock = new(MFTBlock)

// With returns a copy of the block in which one position is as in an attribute.
func (b *MFTBlock) With(position int, data *[mad.DataSize]byte) *MFTBlock {
	changed := *b
	for i := range changed {
		changed[i][position] = binary.BigEndian.Uint16(data[2*i:])
	}
	return &changed
}

// Within returns the part of the block that another has too.
func (b *MFTBlock) Within(other *MFTBlock) *MFTBlock {
	if b == EmptyMFTBlock {
		return b
	}
	both := *b
	for i := range both {
		for position := range both[i] {
			both[i][position] &= other[i][position]
		}
	}
	if both == *b {
		return b
	}
	return &both
}

// MFTTop is the last MLID that a switch has of some blocks, or for none the LID before the first.
func (n *Node) MFTTop(blocks int) uint16 {
	return uint16(min(mad.FirstMulticastLID+min(int(n.Switch.MulticastCap()), MFTBlockSize*blocks), mad.PermissiveLID) - 1)
}

// HasMFTTop reports whether a switch has a MulticastFDBTop.
func (n *Node) HasMFTTop() bool { return n.Ports[0].Info.Has(mad.CapMulticastTop) }

// MFTTopInDoubt reports whether a sweep has read another top since it read before. A sweep echoes
// what it reads in order to clear PortStateChange, and so undoes a Set that falls in between.
func (n *Node) MFTTopInDoubt(before *mad.SwitchInfo, top uint16) bool {
	return n.Switch != before && n.Switch.MulticastTop() != top && n.HasMFTTop()
}
