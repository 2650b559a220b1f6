package hw

import (
	"cmp"
	"errors"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
)

// ErrReadOnly is the refusal of a transport from ReadOnly.
var ErrReadOnly = errors.New("the port was opened only for reading")

// ReadOnly returns a transport that sends nothing but Gets, and never sets IsSM.
func ReadOnly(t Transport) Transport { return readOnly{t} }

type readOnly struct{ Transport }

func (r readOnly) Send(packets []Packet) error {
	forbidden := func(p Packet) bool { return len(p.MAD) < mad.HeaderSize || p.MAD.Method() != mad.Get }
	if !slices.ContainsFunc(packets, forbidden) {
		return r.Transport.Send(packets)
	}
	return cmp.Or(r.Transport.Send(slices.DeleteFunc(slices.Clone(packets), forbidden)), ErrReadOnly)
}

func (readOnly) SetIsSM(bool) error { return ErrReadOnly }
