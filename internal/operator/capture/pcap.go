package capture

import (
	"encoding/binary"
	"time"

	"github.com/weft-sm/weft/hw/mad"
)

// The file is what ibdump writes: pcap, with an ERF header before each packet. Wireshark does not read
// pcap's link type for bare InfiniBand. gopacket would add 6 MB to weft for these few lines, so it only checks them.

var be, le = binary.BigEndian, binary.LittleEndian

// The sizes of the headers in the file, and of a packet's headers and checksums.
const (
	recordSize, erfSize                                     = 16, 16
	lrhSize, grhSize, bthSize, dethSize, icrcSize, vcrcSize = 8, 40, 12, 8, 4, 2
)

// fileHeader gives version 2.4, times in microseconds, records of up to 512 bytes, and the link type ERF.
var fileHeader = []byte{0xd4, 0xc3, 0xb2, 0xa1, 2, 0, 4, 0, 17: 2, 20: 197, 23: 0}

// A frame is a packet as it would be on the wire, after room for the headers in the file.
type frame struct {
	at     time.Time
	length int
	bytes  [recordSize + erfSize + lrhSize + grhSize + bthSize + dethSize + mad.Size + icrcSize + vcrcSize]byte
}

func (f *frame) record() []byte {
	const infiniBand, varyingLength = 21, 0x04
	erf, length := f.bytes[recordSize:], f.length-recordSize
	for i, word := range []int{int(f.at.Unix()), f.at.Nanosecond() / 1000, length, length} {
		le.PutUint32(f.bytes[4*i:], uint32(word))
	}
	le.PutUint64(erf, uint64(f.at.Unix())<<32|uint64(f.at.Nanosecond())<<32/1e9)
	erf[8], erf[9] = infiniBand, varyingLength
	be.PutUint16(erf[10:], uint16(length))
	be.PutUint16(erf[14:], uint16(length-erfSize))
	return f.bytes[:f.length]
}
