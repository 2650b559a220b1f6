package hw_test

import (
	"errors"
	"testing"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

type recorder struct {
	hw.Transport
	methods []mad.Method
}

func (r *recorder) Send(packets []hw.Packet) error {
	for _, p := range packets {
		r.methods = append(r.methods, p.MAD.Method())
	}
	return nil
}

func TestReadOnlyPassesNothingButGets(t *testing.T) {
	packets := []hw.Packet{{}}
	for method := range 256 {
		m := make(mad.MAD, mad.Size)
		m.Init(mad.ClassDirected, mad.Method(method), mad.AttrPortInfo, 0)
		packets = append(packets, hw.Packet{MAD: m})
	}
	var device recorder
	port := hw.ReadOnly(&device)
	if err := port.Send(packets); !errors.Is(err, hw.ErrReadOnly) || len(device.methods) != 1 || device.methods[0] != mad.Get {
		t.Errorf("the device got %v, and the error is %v", device.methods, err)
	}
	if err := port.SetIsSM(true); !errors.Is(err, hw.ErrReadOnly) {
		t.Errorf("SetIsSM: %v", err)
	}
}
