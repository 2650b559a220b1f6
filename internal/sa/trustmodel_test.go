package sa_test

import (
	"errors"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

func TestTheEnhancedTrustModelLeavesHostsWhatTheyNeed(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.up(secretKey, "sa_enhanced_trust_model TRUE", "sa_etm_allow_untrusted_proxy_requests FALSE", "sa_etm_allow_untrusted_guidinfo_rec FALSE",
			"sa_etm_max_num_mcgs 2", "sa_etm_max_num_srvcs 1", "sa_etm_max_num_event_subs 1")
		c := r.client(1)
		broadcast := c.broadcast(record.DefaultPKey)
		ask := func(method mad.Method, attr mad.Attr, mask record.Mask, template []byte) func(client) error {
			return func(c client) error {
				_, err := c.ask(method, attr, mask, template)
				return err
			}
		}
		join := func(host, group int) func(client) error {
			wish := broadcast
			*wish.MGID(), *wish.PortGID() = ipGroup(0xffff, group), r.gid(host)
			const asIPoIBCreates = 0x173f7
			return ask(mad.Set, record.AttrMember, asIPoIBCreates, wish[:])
		}
		var path record.Path
		*path.SGID(), *path.DGID() = r.gid(1), r.gid(2)
		for _, request := range []struct {
			name    string
			do      func(client) error
			dropped bool
		}{
			{"ClassPortInfo", ask(mad.Get, record.AttrClassPortInfo, 0, nil), false},
			{"a path", ask(mad.Get, record.AttrPath, record.PathSGID|record.PathDGID, path[:]), false},
			{"the paths of a pair", ask(mad.GetTable, record.AttrPath, record.PathSGID|record.PathDGID, path[:]), false},
			{"the paths from a port", ask(mad.GetTable, record.AttrPath, record.PathSGID, path[:]), true},
			{"a node", ask(mad.Get, record.AttrNode, 1, withLID(r.lid(2))), true},
			{"all groups", ask(mad.GetTable, record.AttrMember, 0, nil), true},
			{"an alias", ask(mad.Set, record.AttrGUIDInfo, 3|1<<5, withLID(r.lid(1))), true},
			{"a second group", join(1, 1), false},
			{"that group again", join(1, 1), false},
			{"a third group", join(1, 2), true},
			{"a join for another port", join(2, 1), true},
			{"a service for another port", func(c client) error { return c.register(r.service(2, 9, 0xffff), 0) }, true},
			{"a service", func(c client) error { return c.register(r.service(1, 1, 0xffff), 0) }, false},
			{"a second service", func(c client) error { return c.register(r.service(1, 2, 0xffff), 0) }, true},
			{"a subscription", func(c client) error { return c.subscribe(64, true) }, false},
			{"a second subscription", func(c client) error { return c.subscribe(65, true) }, true},
			{"its end", func(c client) error { return c.subscribe(64, false) }, false},
		} {
			if request.name == "a service" { // the trusted one before it counts
				s := r.service(2, 9, 0xffff)
				r.must(ask(mad.Delete, record.AttrService, 7, s[:])(c.trusted()))
			}
			if err := request.do(c); request.dropped != errors.Is(err, simhost.ErrTimeout) || !request.dropped && err != nil {
				t.Errorf("%s: got %v", request.name, err)
			}
			if err := request.do(c.trusted()); request.dropped && err != nil {
				t.Errorf("%s, with the key: %v", request.name, err)
			}
		}
	})
}

func TestUnderThatModelTheWellKnownKeyIsNoKey(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		if _, err := r.up("sa_enhanced_trust_model TRUE").client(1).wellKnown().ask(mad.GetTable, record.AttrNode, 0, nil); !errors.Is(err, simhost.ErrTimeout) {
			t.Errorf("got %v", err)
		}
	})
}
