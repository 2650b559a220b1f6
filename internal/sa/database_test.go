package sa_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa/dump"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

func TestHostsRejoinAfterARestart(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		fleet := r.fleet(simhost.Options{})
		r.up()
		r.must(fleet.Settle(nil, time.Minute))
		boot := fleet.Stats().Requests
		if time.Sleep(time.Minute); fleet.Stats().Requests != boot {
			t.Error("sweeps made hosts register again")
		}
		r.daemon.Stop()
		r.up().rest()
		r.must(fleet.Settle(nil, time.Minute))
		if s := fleet.Stats(); s.Requests != boot+5*len(r.hosts) || s.Timeouts > 0 {
			t.Errorf("%d requests at boot, and then %+v; want each host to register once more", boot, s)
		}
	})
}

func TestDatabaseSparesHostsFromRegisteringAgain(t *testing.T) {
	for _, c := range []struct {
		name             string
		spoil            func(r *rig, path string, whileRunning []byte) (option string)
		reregister, lost bool
	}{
		{"clean stop", func(*rig, string, []byte) string { return "lmc 0" }, false, false},
		{"crash", func(r *rig, path string, whileRunning []byte) string {
			r.must(os.WriteFile(path, whileRunning, 0o600))
			return "lmc 0"
		}, true, false},
		{"failed copy", func(r *rig, path string, _ []byte) string {
			r.must(os.Truncate(path, 0))
			return "lmc 0"
		}, true, true},
		{"other MTU", func(r *rig, _ string, _ []byte) string {
			return r.partitions("Default=0x7fff, ipoib, mtu=5 : ALL=full;")
		}, true, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			bubble(t, tree, func(r *rig) {
				dir := r.t.TempDir()
				path, fleet := filepath.Join(dir, dump.FileName), r.fleet(simhost.Options{})
				r.must(os.WriteFile(path, nil, 0o644)) // as OpenSM leaves it, though it holds service keys
				r.t.Cleanup(func() {
					if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
						t.Errorf("others can read the database: %v, %v", info, err)
					}
				})
				host := r.up(secretKey, "sa_db_dump TRUE", "dump_files_dir "+dir).client(5).trusted()
				r.must(fleet.Settle(nil, time.Minute))
				service := r.service(5, 7, record.DefaultPKey)
				copy(service.Name(), "it's #1\n\\x41\x00")
				r.must(host.register(service, 0))
				r.must(host.subscribe(record.Any, true))
				_, err := host.setAlias(mad.Set, 5, 0xabcd)
				r.must(err)
				everything := func() [][]byte {
					return slices.Concat(host.table(record.AttrService, 0, nil), host.table(record.AttrSubscription, 0, nil), host.table(record.AttrGUIDInfo, 0, nil))
				}
				time.Sleep(time.Minute)
				whileRunning, err := os.ReadFile(path)
				r.must(err)
				before, requests, writes := everything(), fleet.Stats().Requests, r.sent(mad.Set, mad.AttrMFT)
				r.daemon.Stop()
				r.up(secretKey, "sa_db_file "+path, c.spoil(r, path, whileRunning)).rest()
				r.must(fleet.Settle(nil, time.Minute))
				if again := fleet.Stats().Requests > requests; again != c.reregister {
					t.Errorf("hosts registered again: %t", again)
				}
				if !c.reregister && r.sent(mad.Set, mad.AttrMFT) != writes {
					t.Error("multicast tables that were right were written again")
				}
				if after := everything(); slices.EqualFunc(before, after, slices.Equal) == c.lost {
					t.Errorf("before the restart:\n%x\nafter it:\n%x", before, after)
				}
			})
		})
	}
}

// saved brings up a manager whose hosts have joined their groups, stops it, and returns its database.
func (r *rig) saved(fleet *simhost.Fleet, register func()) string {
	dir := r.t.TempDir()
	r.up("sa_db_dump TRUE", "dump_files_dir "+dir)
	r.must(fleet.Settle(nil, time.Minute))
	register()
	r.daemon.Stop()
	return filepath.Join(dir, dump.FileName)
}

func TestRestoredHostsRejoinOnlyAfterBeingCutOff(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		fleet := r.fleet(simhost.Options{})
		r.up("sa_db_file " + r.saved(fleet, func() {}))
		requests := fleet.Stats().Requests
		r.must(r.daemon.Resweep(r.t.Context(), false))
		if r.rest(); fleet.Stats().Requests != requests {
			t.Error("a later sweep made hosts register again")
		}
		for _, change := range []func(topology.End){r.Cut, r.Restore} {
			for number, p := range r.Design.Nodes[r.leaf(15).Node].Ports {
				if p.Linked() && r.Design.Nodes[p.Peer.Node].Type == mad.Switch {
					change(topology.End{Node: r.leaf(15).Node, Port: uint8(number)})
				}
			}
			r.rest()
		}
		r.must(fleet.Settle(nil, time.Minute))
	})
}

func TestServiceOfAGroupOutlivesARestart(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		s := r.service(1, 7, record.DefaultPKey)
		*s.GID() = ipGroup(record.DefaultPKey, 1)
		r.up("sa_db_file " + r.saved(r.fleet(simhost.Options{}), func() { r.must(r.client(1).register(s, 0)) }))
		if found := r.client(2).table(record.AttrService, 0, nil); len(found) != 1 {
			t.Errorf("the services are %x", found)
		}
	})
}

func TestPortThatLeftDuringARestartIsTreatedLikeAnyThatLeaves(t *testing.T) {
	for drop, want := range map[string]int{"FALSE": 1, "TRUE": 0} {
		bubble(t, tree, func(r *rig) {
			file := r.saved(r.fleet(simhost.Options{}), func() {
				r.must(r.client(5).register(r.service(5, 7, record.DefaultPKey), 0))
				r.must(r.client(5).subscribe(record.TrapRepath, true))
			})
			r.Cut(r.leaf(5))
			r.up("sa_db_file "+file, "drop_event_subscriptions "+drop).rest()
			r.Restore(r.leaf(5))
			r.rest()
			for _, attr := range []mad.Attr{record.AttrService, record.AttrSubscription} {
				if found := r.client(2).table(attr, 0, nil); len(found) != want {
					t.Errorf("with drop_event_subscriptions %s, there are %d records of %#x", drop, len(found), uint16(attr))
				}
			}
		})
	}
}

func TestStandbyLoadsOnlyADatabaseThatTheMasterKeptCurrent(t *testing.T) {
	for _, current := range []bool{false, true} {
		bubble(t, tree, func(r *rig) {
			path := r.saved(r.fleet(simhost.Options{}), func() { r.must(r.client(1).register(r.service(1, 7, 0), 0)) })
			r.must(os.Chtimes(path, time.Time{}, time.Now()))
			r.up("sm_priority 5").rest()
			standby := r.Start(r.hosts[15], statedir.Memory(), "sa_db_file "+path)
			if r.rest(); current {
				r.must(os.Chtimes(path, time.Time{}, time.Now()))
			}
			r.daemon.Stop()
			standby.WaitUp()
			if found := r.client(2).table(record.AttrService, 0, nil); (len(found) == 1) != current {
				t.Errorf("with a current file %t, the services are %x", current, found)
			}
		})
	}
}
