package mad

import "testing"

func TestRespondKeepsTheRouteAndSetsTheDirection(t *testing.T) {
	m := make(MAD, Size)
	m.Init(ClassDirected, Set, AttrPortInfo, 7)
	m.SetRoute("\x01\x11")
	m.Respond(StatusInvalidValue)
	if m[3] != 0x81 || m[4] != 0x80 || m[5] != 0x1c || m[7] != 2 || m[128] != 0 || m[129] != 1 || m[130] != 17 {
		t.Errorf("% x", m)
	}
	if m.Status() != StatusInvalidValue || !m.Returning() || m.DrSLID() != PermissiveLID {
		t.Errorf("status %#x", m.Status())
	}
}

func TestForSetAsksForNoChangeOfState(t *testing.T) {
	p := PortInfo{16: 0x12, 17: 0x34, 29: 3, 32: 0x74, 33: 0x52, 35: 0x47, 51: 0x92, 58: 0xaa, 63: 0x0f}
	if got, want := p.ForSet(), (PortInfo{16: 0x12, 17: 0x34, 32: 0x70, 35: 0x40, 51: 0x12, 58: 0xaa}); got != want {
		t.Errorf("got % x", got)
	}
}

func TestRate(t *testing.T) {
	for want, p := range map[string]PortInfo{
		"1xSDR": {31: 1, 35: 0x10}, "4xQDR": {31: 2, 35: 0x40}, "2xHDR": {31: 16, 35: 0x40, 62: 0x4f},
		"4xNDR": {31: 2, 35: 0x10, 62: 0x8f}, "4xXDR": {31: 2, 56: 0x20, 62: 0x80}, "0xunknown": {31: 3, 35: 0xf0},
	} {
		if got := p.Rate().String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzCheckedMADsAreSafeToRead(f *testing.F) {
	f.Add(append([]byte{1, 0x81, 1, 1, 0, 0, 0, 63}, make([]byte, 248)...))
	f.Add([]byte{1, 0x81})
	f.Fuzz(func(t *testing.T, data []byte) {
		m := MAD(data)
		if m.Check() != nil || !m.Class().IsSMP() {
			return
		}
		if m.Class() == ClassDirected && len(m.InitialPath()) != len(m.ReturnPath()) {
			t.Error("the paths differ in length")
		}
		if m.Respond(StatusBusy); !m.Method().IsResponse() || m.Status() != StatusBusy || len(m.Data()) != DataSize {
			t.Errorf("% x", m)
		}
	})
}
