package sa_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/dump"
	"github.com/weft-sm/weft/internal/sa/record"
)

func (c client) unregister(s record.Service) error {
	_, err := c.ask(mad.Delete, record.AttrService, record.ServiceID|record.ServiceGID|record.ServicePKey, s[:])
	return err
}

func (r *rig) violateMKey() {
	r.daemon.Administrator().Forward(new(mad.NewNotice(2, 1, mad.TrapBadMKey, r.lid(7))))
	r.rest()
}

func TestWellKnownKeyGetsNoSecretAndNoPowerOverOthers(t *testing.T) {
	for _, key := range []uint64{1, 1 << 56, 9999, 0x0f27 << 48} {
		bubble(t, tree, func(r *rig) {
			const secret = 0x1122334455667788
			owner, c := r.up(fmt.Sprint("sa_key ", key), fmt.Sprint("m_key ", secret), fmt.Sprint("sm_key ", secret)).client(1), r.client(2)
			c.key = key
			s := r.service(1, 7, record.DefaultPKey)
			be.PutUint64(s.Key()[:], secret)
			r.must(owner.register(s, record.ServiceKey))
			for _, attr := range listable {
				if bytes.Contains(slices.Concat(c.table(attr, 0, nil)...), s.Key()[:8]) {
					t.Errorf("key %#x reads a secret in attribute %#x", key, uint16(attr))
				}
			}
			if len(c.table(record.AttrPortInfo, 1<<3, be.AppendUint64(make([]byte, 4), secret))) > 0 {
				t.Errorf("key %#x can test a guess of the M_Key", key)
			}
			r.refused("deleting a service without its key", c.unregister(r.service(1, 7, record.DefaultPKey)), record.Denied)
			_, err := c.setAlias(mad.Set, 1, 0)
			r.refused("giving another port an alias", err, record.Denied)
			r.refused("subscribing to key violations", c.subscribe(mad.TrapBadMKey, true), record.Invalid)
			r.must(c.subscribe(record.Any, true))
			if r.violateMKey(); len(c.heard()) > 0 {
				t.Errorf("key %#x hears %q", key, c.heard())
			}
		})
	}
}

func TestServiceKeyCannotBeGuessedByAQuery(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		owner, other, s := r.up().client(1), r.client(2), r.service(1, 7, record.DefaultPKey)
		s.Key()[0] = 0x5e
		r.must(owner.register(s, record.ServiceKey))
		matches := func(c client) int { return len(c.table(record.AttrService, record.ServiceKey, s[:])) }
		if matches(other)+matches(other.wellKnown()) != 0 || matches(owner) != 1 {
			t.Errorf("the key finds %d services for another port, and %d for its own", matches(other), matches(owner))
		}
	})
}

func TestTrustOfASubscriptionLastsOnlyAsLongAsItsKey(t *testing.T) {
	for _, c := range []struct {
		name, before string
		key          uint64
		oldFormat    bool
		heard        int
	}{
		{"the same secret", secretKey, 0x5ec2e7, false, 1},
		{"another secret", "sa_key 0xabcdef", 0xabcdef, false, 0},
		{"the well-known key, by the last release", "sa_key 1", 1, true, 0},
	} {
		bubble(t, tree, func(r *rig) {
			path := filepath.Join(r.t.TempDir(), dump.FileName)
			host := r.up(c.before, "sa_db_dump TRUE", "dump_files_dir "+filepath.Dir(path)).client(1)
			host.key = c.key
			r.must(host.subscribe(record.Any, true))
			r.daemon.Stop()
			if c.oldFormat {
				text, err := os.ReadFile(path)
				r.must(err)
				text = regexp.MustCompile(` sa_key_hash=\w+`).ReplaceAll(text, nil)
				r.must(os.WriteFile(path, bytes.ReplaceAll(text, []byte("trusted=0x00"), []byte("trusted=0x01")), 0o600))
			}
			r.up(secretKey, "sa_db_file "+path).violateMKey()
			heard := slices.DeleteFunc(host.heard(), func(trap string) bool { return trap != "256" })
			if len(heard) != c.heard || len(host.trusted().table(record.AttrSubscription, 0, nil)) != 1 {
				t.Errorf("after a subscription with %s the host hears %q", c.name, heard)
			}
		})
	}
}
