package actors_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

// reaches takes any P_Key, since a host's root can send with one that its port was never given.
func reaches(f *daemontest.Fabric, from, to int, key uint16) bool {
	return judge.Read(f.Fabric).Delivers(hostPort(f, from), hostPort(f, to), key)
}

func TestASwitchPortThatCannotHoldItsHostsKeys(t *testing.T) {
	for option, checks := range map[string]bool{"m_key 0x5eed": true, "m_key 0": false} {
		onFakeClock(t, option, func(t *testing.T) {
			f := cold(t, smallTree, sim.Options{Device: func(_ int32, d *sim.Device) { d.EnforcementCap = 2 }})
			d := start(f, tenants{red: {1, 4}, blue: {4, 8}}.save(t, f, ""), option)
			d.WaitUp()
			f.Verify()
			if in, out := f.PortInfo(f.End("leaf-0-1", 1)).Enforcement(); in != checks || out != checks {
				t.Errorf("its checks are %t and %t", in, out)
			}
			if !reaches(f, 4, 0, 0x7fff) || !reaches(f, 4, 1, 0x8000|red) || reaches(f, 4, 8, 0x8000|blue) == checks {
				t.Error("the keys that pass are not those that fit, or without checks all")
			}
			if checks && reaches(f, 4, 9, 0xffff) {
				t.Error("the host can pass for a full member of the default partition")
			}
			wantText(t, faultOf(d, "pkey_enforcement"), "leaf-0-1", "holds 2")
		})
	}
}

func TestTheDefaultKeyReturnsToSlot0(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, smallTree, sim.Options{})
		host, file := hostPort(f, 4), tenants{}.save(t, f, "")
		const text = "Default=0x7fff, ipoib : ALL=full;\nA=0x10, indx0, ipoib, defmember=full : %s;\n"
		writeFile(t, file, fmt.Sprintf(text, hex(f.Design.Port(host).GUID)))
		d := start(f, file)
		d.WaitUp()
		if got := f.PKeys(host); !slices.Equal(got, []uint16{0x8010, 0xffff}) {
			t.Fatalf("at first the table is %#x", got)
		}
		writeFile(t, file, fmt.Sprintf(text, ""))
		must(t, d.Reload(t.Context()))
		if got := f.PKeys(host); got[0] != 0xffff || slices.Contains(got, 0x8010) {
			t.Errorf("the table is %#x", got)
		}
	})
}

func TestALeavingMemberNeverMeetsAJoiningOne(t *testing.T) {
	before, after := tenants{red: {1, 4}, blue: {2, 9}}, tenants{red: {1, 9}, blue: {2, 4}}
	// up returns with a reload at hand.
	up := func(t *testing.T, f *daemontest.Fabric, faults ...filter) *daemontest.Daemon {
		file := before.save(t, f, "")
		d := start(f, file)
		d.WaitUp()
		after.save(t, f, file)
		filterBy(f, append(faults, isolated(t, f, []topology.End{f.Design.Origin}, before, after))...)
		return d
	}
	onFakeClock(t, "that is slow, as its switch is", func(t *testing.T) {
		design, options := daemontest.Load(t, smallTree), wired
		options.Device = func(node int32, d *sim.Device) {
			if name := design.Nodes[node].Description; name == "leaf-0-1" || name == "node00004 HCA-1" {
				d.ExtraServiceTime = time.Millisecond
			}
		}
		f := daemontest.NewFabric(t, design, options)
		must(t, up(t, f).Reload(t.Context()))
		must(t, after.inForce(f, f.Design.Origin))
	})
	for name, deafNodes := range map[string][]string{
		"that keeps its key":                          {"node00004 HCA-1"},
		"that keeps its key, as its switch port does": {"node00004 HCA-1", "leaf-0-1"},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			f, healed := cold(t, smallTree, wired), new(atomic.Bool)
			d := up(t, f, func(at topology.End, m mad.MAD) bool {
				return !healed.Load() && isSet(m, mad.AttrPKeyTable) && slices.Contains(deafNodes, f.Design.Nodes[at.Node].Description)
			})
			wantText(t, d.Reload(t.Context()), "not fully up")
			f.Reboot(hostPort(f, 9).Node)
			pass(time.Minute)
			// The switch port alone is enough to keep the old member out.
			if joined := reaches(f, 9, 1, 0x8000|red); joined != (len(deafNodes) == 1) || d.Status.State().Up {
				t.Errorf("the new member has joined: %t; up: %t", joined, d.Status.State().Up)
			}
			healed.Store(true)
			pass(time.Minute)
			must(t, after.isUp(f))
		})
	}
}

// A queue pair names its partition by slot, so a slot that has been in use must not pass to another tenant.
func TestASlotIsNotReusedAfterAKillInTheMiddleOfAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, state := cold(t, smallTree, wired), statedir.Memory()
		host, file := hostPort(f, 4), tenants{red: {1, 4}}.save(t, f, "")
		d := f.Start(f.Design.Origin, state, file)
		d.WaitUp()
		slot := slices.Index(f.PKeys(host), 0x8000|red)

		f.Filter(func(at topology.End, m mad.MAD) bool {
			return at == host && m.Returning() && len(f.PKeys(host)) <= slot
		})
		tenants{red: {1}}.save(t, f, file)
		go func() { _ = d.Reload(t.Context()) }() // it never ends
		if pass(10 * time.Millisecond); len(f.PKeys(host)) > slot {
			t.Fatal("the key is still there")
		}
		d.Stop()

		f.Filter(nil)
		tenants{red: {1}, blue: {4}}.save(t, f, file)
		f.Start(f.Design.Origin, state, file).WaitUp()
		if got := slices.Index(f.PKeys(host), 0x8000|blue); got <= slot {
			t.Errorf("the new key is in slot %d, and the old one was in %d", got, slot)
		}
	})
}
