package mad

import "fmt"

// A Speed is the signalling rate of one lane. Faster speeds compare greater.
type Speed uint8

// Speeds. PortInfo shows FDR10 as QDR.
const (
	SDR Speed = iota + 1
	DDR
	QDR
	FDR10
	FDR
	EDR
	HDR
	NDR
	XDR
)

var speeds = [...]struct {
	name string
	mbps int
}{
	{"unknown", 0}, {"SDR", 2500}, {"DDR", 5000}, {"QDR", 10_000}, {"FDR10", 10_000},
	{"FDR", 14_000}, {"EDR", 25_000}, {"HDR", 50_000}, {"NDR", 100_000}, {"XDR", 200_000},
}

func (s Speed) known() Speed {
	if s > XDR {
		return 0
	}
	return s
}

func (s Speed) String() string { return speeds[s.known()].name }

// A Rate is the width and speed of a link. The zero Rate is unknown.
type Rate struct {
	Lanes uint8
	Speed Speed
}

// Mbps is the link's nominal rate, such as 100,000 for 4xEDR.
func (r Rate) Mbps() int { return int(r.Lanes) * speeds[r.Speed.known()].mbps }

// String gives the rate as ibnetdiscover prints it, such as "4xEDR".
func (r Rate) String() string { return fmt.Sprintf("%dx%s", r.Lanes, r.Speed) }

var (
	lanesByWidth   = [256]uint8{1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
	baseSpeeds     = [16]Speed{1: SDR, 2: DDR, 4: QDR}
	extendedSpeeds = [16]Speed{1: FDR, 2: EDR, 4: HDR, 8: NDR}
)

// Rate is what the link has trained to. Devices without extended speeds keep those fields zero.
func (p *PortInfo) Rate() Rate {
	speed := max(baseSpeeds[p[35]>>4], extendedSpeeds[p[62]>>4])
	if bits(p[56], 0x60) == 1 {
		speed = XDR
	}
	return Rate{lanesByWidth[p[31]], speed}
}

// Lanes decodes VLCap or OperationalVLs into a number of data VLs.
func Lanes(code uint8) int { return min(1<<min(max(code, 1), 5)>>1, 15) }
