package control_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/etcdtest"
)

// eventually is for what the status does not announce.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came about that " + what)
		}
	}
}

func TestThroughEtcdTheNextMasterHasTheTokensTheTrailAndThePorts(t *testing.T) {
	f, etcd := daemontest.NewFabric(t, daemontest.Load(t, tree(t, 2, 2)), sim.Options{}), new(etcdtest.Fake)
	f.Etcd = func() shared.Backend { return etcd.Connect(nil) }
	first := serve(t, f, f.Start(f.Design.Origin, statedir.Memory(), loopbackAPI, "sm_priority 5"), control.Daemon{})
	first.WaitUp()
	token, revoked, off := "Bearer "+first.token("cloud"), "Bearer "+first.token("former"), first.guid("H2")
	first.ctl("token", "revoke", "former")
	eventually(t, "the ports are remembered", func() bool { return shared.Kind[any]("host-ports").Len(first.Shared()) == 4 })
	f.PowerOff(f.Node("H2"))
	first.ctl("resweep")
	second := serve(t, f, f.Start(f.End("H3", 1), statedir.Memory(), loopbackAPI), control.Daemon{})
	many := strings.Repeat(`"0200000000000001",`, 100)
	first.atAPI(token, nil).want(200, "POST /ufmRest/resources/pkeys", `{"pkey":"0x2a","guids":[`+many+`"`+off+`"]}`)

	eventually(t, "the standby has the trail", func() bool {
		return len(second.trail("partition/join")) == 1 && second.Status.State().SM == mad.SMStandby
	})
	c := second.atAPI(token, nil)
	c.want(503, "GET /ufmRest/app/ufm_version", "", `"url":"http://`+first.server.API.Addr().String())
	second.sees(second.fails(1, "token", "create", "other"), "not master")
	if own := first.ctl("log", "partition/join"); strings.Count(own, "partition/join") != 1 || !strings.Contains(own, off) {
		t.Errorf("the master shows its own change as %s", own)
	}

	first.server.Close()
	first.Stop()
	second.WaitUp()
	second.atAPI(revoked, nil).want(401, getStatus, "")
	c.want(200, "GET /ufmRest/resources/ports", "", `"guid":"`+off)
	c.want(200, "DELETE /ufmRest/resources/pkeys/0x2a", "")
	second.sees(second.ctl("log", "partition/"), fmt.Sprintf("(%#016x)  done     partition/join pkey=0x2a", first.Status.State().Port.GUID), "...: Ports that have joined", "partition/delete")

	etcd.Set(etcdtest.Conditions{Down: true})
	c.want(503, "POST /ufmRest/resources/pkeys", `{"pkey":"0x2a","guids":["`+off+`"]}`, "cannot be stored")
	c.want(200, "GET /ufmRest/resources/pkeys/0x2a", "", "{}")
	c.want(200, "GET /masterz", "")
}
