package record

import (
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
)

// The places are those of the structures and component masks in OpenSM's ib_types.h.
func TestComponentsLieWhereClientsPutThem(t *testing.T) {
	for _, c := range []struct {
		name                    string
		layout                  *Layout
		component, offset, bits int
	}{
		{"node port GUID", NodeLayout, 8, 24 * 8, 64},
		{"node vendor", NodeLayout, 13, 41 * 8, 24},
		{"node description", NodeLayout, 14, 44 * 8, 512},
		{"port capabilities", PortInfoLayout, 7, 24 * 8, 32},
		{"port state", PortInfoLayout, 15, 36*8 + 4, 4},
		{"port LMC", PortInfoLayout, 20, 38*8 + 5, 3},
		{"port MTU capacity", PortInfoLayout, 31, 45*8 + 4, 4},
		{"port GUID capacity", PortInfoLayout, 42, 54 * 8, 8},
		{"port subnet timeout", PortInfoLayout, 45, 55*8 + 3, 5},
		{"port second capabilities", PortInfoLayout, 53, 64 * 8, 16},
		{"port extended speeds enabled", PortInfoLayout, 57, 67*8 + 3, 5},
		{"switch multicast top", SwitchInfoLayout, 20, 22 * 8, 16},
		{"link to LID", LinkLayout, 3, 4 * 8, 16},
		{"MFT block", MFTLayout, 3, 2*8 + 7, 9},
		{"P_Key port", PKeyTableLayout, 2, 4 * 8, 8},
		{"last GUID", GUIDInfoLayout, 11, 64 * 8, 64},
		{"SM state", SMInfoLayout, 6, 24*8 + 4, 4},
		{"path SL", PathLayout, 15, 53*8 + 4, 4},
		{"path preference", PathLayout, 22, 57 * 8, 8},
		{"member rate", MemberLayout, 9, 42*8 + 2, 6},
		{"member proxy", MemberLayout, 17, 49 * 8, 1},
		{"last service data", ServiceLayout, 36, 168 * 8, 64},
		{"subscription QP", SubscriptionLayout, 11, 52 * 8, 24},
		{"subscription producer", SubscriptionLayout, 15, 57 * 8, 24},
	} {
		template := slices.Repeat([]byte{0x55}, MaxSize)
		filter := c.layout.Filter(1<<c.component, template, false)
		for bit := range c.layout.Size * 8 {
			rec := slices.Clone(template)
			rec[bit/8] ^= 0x80 >> (bit % 8)
			if inside := bit >= c.offset && bit < c.offset+c.bits; filter.Match(rec) == inside {
				t.Errorf("%s: bit %d is compared: %t", c.name, bit, !inside)
				break
			}
		}
	}
}

func TestFieldsThatAreNotComparedForEquality(t *testing.T) {
	at := func(offset int, value string) []byte {
		rec := make([]byte, MaxSize)
		copy(rec[offset:], value)
		return rec
	}
	for _, c := range []struct {
		name             string
		layout           *Layout
		mask             Mask
		supersets        bool
		template, record []byte
		want             bool
	}{
		{"text ends at a NUL", NodeLayout, 1 << 14, false, at(44, "leaf\x00junk"), at(44, "leaf"), true},
		{"text is no prefix", NodeLayout, 1 << 14, false, at(44, "leaf"), at(44, "leaf1"), false},
		{"a limited key finds a group", MemberLayout, MemberPKey, false, at(40, "\x00\x10"), at(40, "\x80\x10"), true},
		{"more capabilities", PortInfoLayout, 1 << 7, false, at(27, "\x02"), at(27, "\x42"), false},
		{"more capabilities on request", PortInfoLayout, 1 << 7, true, at(27, "\x02"), at(27, "\x42"), true},
		{"fewer capabilities on request", PortInfoLayout, 1 << 7, true, at(27, "\x42"), at(27, "\x02"), false},
		{"10 Gb/s is above 5", MemberLayout, MemberRate, false, at(42, "\x05"), at(42, "\x83"), true},
		{"10 Gb/s is not below 5", MemberLayout, MemberRate, false, at(42, "\x45"), at(42, "\x83"), false},
	} {
		filter := c.layout.Filter(c.mask, c.template, c.supersets)
		if got := filter.Match(c.record); got != c.want {
			t.Errorf("%s: matched is %t", c.name, got)
		}
	}
}

func TestRates(t *testing.T) {
	if !slices.IsSortedFunc(Rates.codes, func(a, b uint8) int { return mbpsByRate[a] - mbpsByRate[b] }) {
		t.Error("the scale is not in order of speed")
	}
	for link, want := range map[mad.Rate]uint8{
		{}: 2, {Lanes: 1, Speed: mad.DDR}: 5, {Lanes: 4, Speed: mad.FDR}: 12, {Lanes: 2, Speed: mad.EDR}: 20,
		{Lanes: 4, Speed: mad.HDR}: 17, {Lanes: 4, Speed: mad.NDR}: 21, {Lanes: 4, Speed: mad.XDR}: 23, {Lanes: 12, Speed: mad.XDR}: 25,
	} {
		if got := RateCode(link); got != want {
			t.Errorf("%s has code %d, want %d", link, got, want)
		}
	}
	const gbps40, gbps30, gbps56, gbps100 = 7, 4, 12, 16
	for wish, want := range map[Wish]uint8{
		Best: gbps56, Below | gbps40: gbps30, Below | gbps100: gbps56, Below | 2: 0,
		Above | gbps40: gbps56, Above | gbps56: 0, Exactly | gbps40: gbps40, Exactly | gbps100: 0,
	} {
		if got, ok := Rates.Fit(wish, gbps56); got != want || ok != (want != 0) {
			t.Errorf("wish %#x on a 56 Gb/s link gives %d, want %d", uint8(wish), got, want)
		}
	}
}

func TestTwoLimitedMembersCannotTalk(t *testing.T) {
	limited, other := PKeys{0x7fff, 0, 0x0010}, PKeys{0x7fff, 0x8000, 0x0010}
	if limited.Common(other) != 0 || limited.Talks(other, 0x8010) {
		t.Error("limited members, or empty slots, can talk")
	}
	if got := limited.Common(PKeys{0xffff, 0x0010, 0x8010}); got != 0x0010 {
		t.Errorf("the common key is %#x, want the first port's own for the lowest partition", got)
	}
}

func TestMultiPathComponentsBecomePathComponents(t *testing.T) {
	m := MultiPath{6: 0x80, 0x10, 13: 1, 23: 2}
	p, components := m.AsPath(1<<7 | 3<<12 | 1<<16 | 1<<21 | MultiPathCounts)
	if components != PathPKey|PathRate|PathServiceID || p.PKey() != 0x8010 || p.ServiceID() != 1<<56|2 {
		t.Errorf("components %#x, P_Key %#x, service %#x", components, p.PKey(), p.ServiceID())
	}
}
