//go:build guest

package kernel_test

import "testing"

func TestVhcaWeftHandsOverToOpenSM(t *testing.T) {
	r := newRig(t)
	r.bringUp(weft, "-p 5")
	better := r.openSMOn(r.near, "-p 10")
	r.expectState(r.near, master)
	r.expectState(r.home, standby)
	r.eventually(r.works)

	better.Stop()
	r.expectState(r.home, master)
	r.eventually(r.works)
}

func TestVhcaOpenSMHandsOverToWeft(t *testing.T) {
	r := newRig(t)
	r.bringUp(openSM, "-p 5")
	weft(r, "-p 10 -g "+r.near.guid())
	r.expectState(r.near, master)
	r.expectState(r.home, standby)
	r.eventually(r.works)
}
