package sa_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/dump"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/simhost"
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
				host := r.up("sa_db_dump TRUE", "dump_files_dir "+dir).client(5).trusted()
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
				r.up("sa_db_file "+path, c.spoil(r, path, whileRunning)).rest()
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
