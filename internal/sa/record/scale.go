package record

import (
	"strconv"

	"github.com/weft-sm/weft/hw/mad"
)

// A Scale orders the codes for MTUs, rates or packet lifetimes. Rate codes are not in order of speed.
type Scale struct {
	codes []uint8
	// ranks holds each code's place among codes, counted from 1, or 0 for a code not in use.
	ranks [64]uint8
}

func newScale(codes ...uint8) *Scale {
	s := &Scale{codes: codes}
	for i, code := range codes {
		s.ranks[code] = uint8(i + 1)
	}
	return s
}

// The three scales.
var (
	MTUs      = newScale(1, 2, 3, 4, 5)
	Rates     = newScale(2, 5, 3, 11, 6, 15, 19, 4, 7, 20, 12, 8, 9, 16, 13, 10, 14, 17, 18, 21, 22, 23, 24, 25)
	Lifetimes = func() *Scale {
		codes := make([]uint8, 64)
		for i := range codes {
			codes[i] = uint8(i)
		}
		return newScale(codes...)
	}()
)

// Valid reports whether a code is on the scale.
func (s *Scale) Valid(code uint8) bool { return code < 64 && s.ranks[code] != 0 }

// Less reports whether a is lower on the scale than b.
func (s *Scale) Less(a, b uint8) bool { return s.ranks[a&63] < s.ranks[b&63] }

// Min returns the lower of two codes.
func (s *Scale) Min(a, b uint8) uint8 {
	if s.Less(b, a) {
		return b
	}
	return a
}

var mbpsByRate = [64]int{
	2: 2500, 3: 10_000, 4: 30_000, 5: 5000, 6: 20_000, 7: 40_000, 8: 60_000, 9: 80_000, 10: 120_000,
	11: 14_000, 12: 56_000, 13: 112_000, 14: 168_000, 15: 25_000, 16: 100_000, 17: 200_000,
	18: 300_000, 19: 28_000, 20: 50_000, 21: 400_000, 22: 600_000, 23: 800_000, 24: 1_200_000, 25: 1_600_000,
}

// RateCode returns the fastest code that a link can carry. An unknown rate counts as the slowest.
func RateCode(link mad.Rate) uint8 {
	best, mbps := Rates.codes[0], link.Mbps()
	for _, code := range Rates.codes {
		if mbpsByRate[code] > mbps {
			break
		}
		best = code
	}
	return best
}

// Codes has a bit for each code of a scale.
type Codes uint64

// AllCodes rules none out.
const AllCodes = ^Codes(0)

// KnownRates returns the rate codes that an end port can decode: those of the widths and speeds that it supports.
func KnownRates(p *mad.PortInfo) Codes {
	const twoLanes, hdr, ndr, xdr = 0x0010, 0x0020, 0x0400, 0x1000
	known := Codes(1<<11 - 1)
	if p.Has(mad.CapExtendedSpeeds) {
		known = 1<<19 - 1
	}
	for i, needs := range [...]uint16{twoLanes, twoLanes | hdr, hdr | ndr, hdr | ndr, ndr | xdr, ndr | xdr, xdr} {
		if p.Has(mad.CapMask2) && p.Capabilities2()&needs != 0 {
			known |= 1 << (19 + i)
		}
	}
	return known
}

// Gbps decodes a rate.
func Gbps(rate uint8) float64 { return float64(mbpsByRate[rate&63]) / 1000 }

// RateName gives a rate for a message, such as "2.5 Gb/s".
func RateName(rate uint8) string { return strconv.FormatFloat(Gbps(rate), 'f', -1, 64) + " Gb/s" }

// MTUBytes decodes a valid MTU.
func MTUBytes(mtu uint8) int { return 128 << mtu }

// A Wish is a code in its low six bits, under a selector.
type Wish uint8

// Selectors. Replies use Exactly.
const (
	Above   Wish = 0x00
	Below   Wish = 0x40
	Exactly Wish = 0x80
	Best    Wish = 0xc0
)

func (w Wish) Selector() Wish { return w & 0xc0 }
func (w Wish) Code() uint8    { return uint8(w & 0x3f) }

// If returns w where the mask holds both of its components, the selector and the code, else Best.
func (w Wish) If(mask, components Mask) Wish {
	if mask.Has(components) {
		return w
	}
	return Best
}

// Understands reports whether a wish names no code, or one on the scale.
func (s *Scale) Understands(w Wish) bool { return w.Selector() == Best || s.Valid(w.Code()) }

// Meets reports whether a fixed value satisfies a wish.
func (s *Scale) Meets(w Wish, code uint8) bool {
	switch w.Selector() {
	case Above:
		return s.Less(w.Code(), code)
	case Below:
		return s.Less(code, w.Code())
	case Exactly:
		return code == w.Code()
	}
	return true
}

// Fit returns the highest code up to limit that satisfies a wish.
func (s *Scale) Fit(w Wish, limit uint8) (uint8, bool) { return s.FitAmong(AllCodes, w, limit) }

// FitAmong is Fit with only some of the codes.
func (s *Scale) FitAmong(codes Codes, w Wish, limit uint8) (uint8, bool) {
	for rank := int(s.ranks[limit&63]); rank > 0; rank-- {
		if code := s.codes[rank-1]; codes>>code&1 != 0 && s.Meets(w, code) {
			return code, true
		}
	}
	return 0, false
}
