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

func (s *PortMask) Add(port uint8)    { s[port/positionSize] |= 1 << (port % positionSize) }
func (s *PortMask) Remove(port uint8) { s[port/positionSize] &^= 1 << (port % positionSize) }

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
