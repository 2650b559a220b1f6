package umad

import (
	"encoding/binary"
	"structs"
	"unsafe"

	"github.com/weft-sm/weft/hw"
)

var be = binary.BigEndian

const (
	abiVersion = "5"
	// ioctlRegisterAgent2 is _IOWR(0x1b, 4, registration). As the first call on a file it also
	// selects the header that has a P_Key index.
	ioctlRegisterAgent2 = 0xc000_1b04 | unsafe.Sizeof(registration{})<<16

	headerSize    = int(unsafe.Sizeof(header{}))
	wellKnownQKey = 0x8001_0000
)

// A registration is struct ib_user_mad_reg_req2.
type registration struct {
	_            structs.HostLayout
	id           uint32
	qp           uint32
	class        uint8
	classVersion uint8
	_            uint16
	_            uint32 // flags: none, so the kernel does RMPP
	methods      [2]uint64
	_            uint32 // OUI
	rmppVersion  uint8
	_            [3]byte
}

// A header is struct ib_user_mad_hdr, which precedes every message. Its arrays are big-endian.
type header struct {
	_            structs.HostLayout
	agent        uint32
	status       uint32
	timeoutMS    uint32
	retries      uint32
	length       uint32
	qp           [4]byte
	qKey         [4]byte
	lid          [2]byte
	sl           uint8
	pathBits     uint8
	grhPresent   uint8
	gidIndex     uint8
	hopLimit     uint8
	trafficClass uint8
	gid          [16]byte
	flowLabel    [4]byte
	pKeyIndex    uint16
	_            [6]byte
}

// headerOf views the start of a buffer that was allocated by itself, and so is aligned.
func headerOf(buffer []byte) *header { return (*header)(unsafe.Pointer((*[headerSize]byte)(buffer))) }

func (h *header) setPeer(a hw.Address) {
	be.PutUint16(h.lid[:], a.LID)
	be.PutUint32(h.qp[:], a.QP)
	if a.QP != 0 {
		be.PutUint32(h.qKey[:], wellKnownQKey)
	}
	h.sl, h.pathBits, h.pKeyIndex = a.SL, a.PathBits, a.PKeyIndex
	if g := a.GRH; g.Present {
		h.grhPresent, h.gid, h.gidIndex, h.hopLimit, h.trafficClass = 1, g.GID, g.GIDIndex, g.HopLimit, g.TrafficClass
		be.PutUint32(h.flowLabel[:], g.FlowLabel)
	}
}

func (h *header) peer() hw.Address {
	a := hw.Address{LID: be.Uint16(h.lid[:]), QP: be.Uint32(h.qp[:]), SL: h.sl, PathBits: h.pathBits, PKeyIndex: h.pKeyIndex}
	if h.grhPresent != 0 {
		a.GRH = hw.GRH{
			Present: true, GID: h.gid, GIDIndex: h.gidIndex, HopLimit: h.hopLimit,
			TrafficClass: h.trafficClass, FlowLabel: be.Uint32(h.flowLabel[:]),
		}
	}
	return a
}
