package control_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// closedFabric has the file's partitions at an MTU and a rate that UFM's clients cannot read.
func closedFabric(t *testing.T) string {
	return "partition_config_file " + write(t, "partitions.conf", "Default=0x7fff, ipoib : ALL=limited;\nStorage=0x10, mtu=3, rate=21 : 0x99=full;\n")
}

func (r *rig) guid(host string) string {
	return fmt.Sprintf("%016x", (*mad.NodeInfo)(r.fabric.Read(r.fabric.End(host, 1), mad.AttrNodeInfo, 0)).PortGUID())
}

func (r *rig) holds(host string, keys ...uint16) {
	r.t.Helper()
	if held := slices.DeleteFunc(r.fabric.PKeys(r.fabric.End(host, 1)), func(key uint16) bool { return key == 0 }); !slices.Equal(held, keys) {
		r.t.Errorf("%s holds %x, and not %x", host, held, keys)
	}
}

// replay takes lines of "METHOD PATH [BODY] -> ANSWER". Each must get 200 and exactly that. $H1 is that host's GUID.
func (c *client) replay(prefix, script string) {
	c.t.Helper()
	script = strings.NewReplacer("$H1", c.guid("H1"), "$H2", c.guid("H2")).Replace(script)
	for line := range strings.Lines(strings.TrimSpace(script)) {
		request, want, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		words := append(strings.SplitN(request, " ", 3), "")
		if got := c.want(200, words[0]+" "+prefix+words[1], words[2]); got != want {
			c.t.Errorf("%s\n got %q\nwant %q", request, got, want)
		}
	}
}

func TestUFMRoutesAsInfraControllerCallsThem(t *testing.T) {
	site := issue(t, nil, "site")
	own := issue(t, site, "sm1")
	r := start(t, loopbackAPI, closedFabric(t), "api_tls_cert "+write(t, "sm1.pem", own.certPEM+own.keyPEM), "api_client_ca "+write(t, "ca.pem", site.certPEM),
		"m_key 0x5ec2e7aa5ec2e7aa", "m_key_per_port TRUE", "sm_key 0x5ec2e7bb")
	for prefix, c := range map[string]*client{
		"/ufmRestV3": r.atAPI("Basic "+r.token("ic"), trusting(site, nil)),
		"/ufmRest":   r.atAPI("", trusting(site, issue(t, site, "ic"))),
	} {
		c.replay(prefix, `
			GET /app/ufm_version -> {"ufm_release_version":"6.19.0-weft"}
			GET /app/smconf -> {"subnet_prefix":"0xfe80000000000000","m_key":"hidden","sm_key":"hidden","sa_key":"0x1","m_key_per_port":true}
			GET /resources/pkeys/0x7fff?guids_data=true&qos_conf=true -> {"partition":"management","ip_over_ib":true,"membership":"limited","qos_conf":{"mtu_limit":2,"service_level":0,"rate_limit":10},"guids":[]}
			GET /resources/pkeys/0x2a?qos_conf=true -> {}
			POST /resources/pkeys {"pkey":"0x2a","ip_over_ib":true,"membership":"full","index0":true,"guids":["$H1"]} -> {}
			POST /resources/pkeys {"pkey":"0x2a","ip_over_ib":true,"membership":"full","index0":true,"guids":["$H2"]} -> {}
			PUT /resources/pkeys/qos_conf {"pkey":"0x2a","mtu_limit":4,"service_level":3,"rate_limit":200.0} -> {}
			POST /resources/pkeys {"pkey":"0x2a","ip_over_ib":true,"membership":"full","index0":true,"guids":["$H2"]} -> {}
			GET /resources/pkeys?qos_conf=true -> {"0x10":{"partition":"Storage","ip_over_ib":false,"qos_conf":{"mtu_limit":2,"service_level":0,"rate_limit":300}},"0x2a":{"partition":"api_pkey_0x2a","ip_over_ib":true,"qos_conf":{"mtu_limit":4,"service_level":3,"rate_limit":200}},"0x7fff":{"partition":"management","ip_over_ib":true,"membership":"limited","qos_conf":{"mtu_limit":2,"service_level":0,"rate_limit":10}}}
			POST /actions/remove_guids_from_pkey {"pkey":"0x2a","guids":["$H2"]} -> {}
			GET /resources/pkeys/0x2a?guids_data=true -> {"partition":"api_pkey_0x2a","ip_over_ib":true,"guids":[{"guid":"$H1","index0":true,"membership":"full"}]}`)
		r.holds("H1", 0x802a, 0x7fff)
		r.holds("H2", 0x7fff)
		c.replay(prefix, `
			POST /actions/remove_guids_from_pkey {"pkey":"0x2a","guids":["$H1"]} -> {}
			GET /resources/pkeys/0x2a?guids_data=true -> {}
			POST /actions/remove_guids_from_pkey {"pkey":"0x2a","guids":["$H1"]} -> {}`)
		r.holds("H1", 0x7fff)
	}
	r.sees(r.ctl("log", r.guid("H1")), "token ic", "certificate ic", "partition/join pkey=0x2a guids="+r.guid("H1"), "left 0x002a: 1.")
}

func TestUFMRoutesAsKubernetesCallsThem(t *testing.T) {
	r := start(t, loopbackAPI)
	c := r.atAPI(basic("k8s", r.token("k8s")), nil)
	c.header.Set("Content-Type", "application/json; charset=utf-8")
	c.replay("/ufmRest", `
		GET /app/ufm_version -> {"ufm_release_version":"6.19.0-weft"}
		POST /resources/pkeys {"pkey": "0x002A", "index0": true, "ip_over_ib": true, "membership": "full", "guids": ["02000000000000AB","0200000000000001"]} -> {}
		POST /actions/remove_guids_from_pkey {"pkey": "0x002A", "guids": ["0200000000000001","0200000000000002"]} -> {}
		POST /actions/remove_guids_from_pkey {"pkey": "0x002A", "guids": []} -> {}
		GET /resources/pkeys/?guids_data=true -> {"0x2a":{"partition":"api_pkey_0x2a","ip_over_ib":true,"guids":[{"guid":"02000000000000ab","index0":true,"membership":"full"}]},"0x7fff":{"partition":"management","ip_over_ib":true,"membership":"full","guids":[]}}`)
}

func TestUFMRoutesAsOpenBCEsClientsCallThem(t *testing.T) {
	r := start(t, loopbackAPI, closedFabric(t))
	c := r.atAPI(basic("bce", r.token("bce")), nil)
	c.replay("/ufmRest", `
		GET /app/smconf -> {"subnet_prefix":"0xfe80000000000000","m_key":"0x0","sm_key":"0x1","sa_key":"0x1","m_key_per_port":false}
		POST /resources/pkeys {"pkey":"0x5","ip_over_ib":false,"membership":"limited","index0":false,"guids":["$H1"]} -> {}
		PUT /resources/pkeys/qos_conf {"pkey":"0x5","service_level":0,"mtu_limit":2,"rate_limit":2.5} -> {}
		GET /resources/pkeys/0x5?guids_data=true&qos_conf=true -> {"partition":"api_pkey_0x5","ip_over_ib":false,"qos_conf":{"mtu_limit":2,"service_level":0,"rate_limit":2.5},"guids":[{"guid":"$H1","index0":false,"membership":"limited"}]}
		POST /resources/pkeys {"pkey":"6","guids":["0x$H2"]} -> {}
		GET /resources/pkeys/0x8006?guids_data=true -> {"partition":"api_pkey_0x6","ip_over_ib":true,"guids":[{"guid":"$H2","index0":false,"membership":"full"}]}`)
	r.holds("H1", 0x7fff, 0x5)
	c.replay("/ufmRest", `
		DELETE /resources/pkeys/0x5 -> {}
		DELETE /resources/pkeys/0x5 -> {}
		GET /resources/pkeys/0x5?qos_conf=true -> {}`)
	r.holds("H1", 0x7fff)

	for _, rate := range strings.Fields("2.5 5 10 14 20 25 30 40 56 60 80 100 112 120 168 200 300") {
		c.want(200, "PUT /ufmRest/resources/pkeys/qos_conf", `{"pkey":"0x6","rate_limit":`+rate+`}`)
		c.want(200, "GET /ufmRest/resources/pkeys/0x6?qos_conf=true", "", `"rate_limit":`+rate+`}`)
	}
	c.want(404, "PUT /ufmRest/resources/pkeys/qos_conf", `{"pkey":"0x5","mtu_limit":4}`, "no tenant")
	c.want(400, "PUT /ufmRest/resources/pkeys/qos_conf", `{"pkey":"0x6","rate_limit":400}`, "rate_limit", "200 300")
	c.want(400, "PUT /ufmRest/resources/pkeys/qos_conf", `{"pkey":"0x6","mtu_limit":4096}`, "mtu_limit")
	c.want(400, "DELETE /ufmRest/resources/pkeys/0x7fff", "", "partition file")
	c.want(400, "GET /ufmRest/resources/pkeys/zzz", "", "not a number")
	c.want(400, "GET /ufmRest/resources/ports?sys_type=Switch", "", "Computer")
	for body, cause := range map[string]string{
		`{"pkey":"0x10","guids":["0200000000000001"]}`: "partition file", `{"pkey":"0x7","guids":["H1"]}`: "not a port GUID", `{"pkey":"0x7","guids":null}`: "at least one",
		`{"guids":["0200000000000001"]}`: "give pkey", `{"pkey":"0x7","guids":["0200000000000001"],"memberships":["limited"]}`: "unknown argument",
		`{"pkey":"0x7","guids":["0200000000000001"],"membership":"partial"}`: "membership",
	} {
		c.want(400, "POST /ufmRest/resources/pkeys", body, cause)
	}
	c.want(200, "GET /api/v1/tenants", "", `[{"name":"api_pkey_0x6"`)
}

func TestUFMListsAPortThatIsDownUntilItIsForgotten(t *testing.T) {
	f, state := daemontest.NewFabric(t, daemontest.Load(t, tree(t, 2, 2)), sim.Options{}), statedir.Memory()
	f.SetDescription(f.Node("H1"), "gpu001 mlx5_3")
	f.SetDescription(f.Node("H3"), hostile)
	boot := func(name string) *client {
		d := f.Start(f.Design.Origin, state, loopbackAPI)
		d.WaitUp()
		r := serve(t, f, d, control.Daemon{})
		return r.atAPI("Bearer "+r.token(name), nil)
	}
	c := boot("before")
	states := func() (all []string) {
		var ports []map[string]any
		_ = json.Unmarshal([]byte(c.want(200, "GET /ufmRest/resources/ports?sys_type=Computer", "")), &ports)
		for _, p := range ports {
			all = append(all, fmt.Sprint(p["logical_state"]))
		}
		return all
	}
	guid := c.guid("H1")
	identity := fmt.Sprintf(`{"guid":"%s","name":"%[1]s_1","systemID":"%016x","system_name":"gpu001","dname":"mlx5_3/1","node_description":"gpu001 mlx5_3",`,
		guid, f.Design.Nodes[f.Node("H1")].GUID)
	c.want(200, "GET /ufmRest/resources/ports", "", identity+fmt.Sprintf(`"lid":%d,"physical_state":"Link Up","logical_state":"Active"`, f.PortInfo(f.End("H1", 1)).LID()))
	c.want(200, "POST /ufmRest/resources/pkeys", `{"pkey":"0x2a","guids":["`+guid+`"]}`)
	c.server.Close()
	c.Stop()
	f.PowerOff(f.Node("H1"))
	f.PowerOff(f.Node("H2"))

	c = boot("after")
	c.want(200, "GET /ufmRest/resources/ports", "", identity+`"lid":0,"physical_state":"Link Down","logical_state":"Down"}`)
	before := states()
	c.ctl("forget")
	if got := fmt.Sprint(before, states()); got != "[Active Down Down Active] [Active Down Active]" {
		t.Errorf("before and after forget, which spares a tenant's member: %s", got)
	}
}

func TestUFMAnswersInTimeThoughAHostDoesNot(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for 8 s")
	}
	t.Parallel()
	r := start(t, loopbackAPI, "transaction_timeout 60000")
	deaf := r.fabric.Node("H1")
	r.fabric.Filter(func(at topology.End, m mad.MAD) bool { return at.Node == deaf && m.Attr() == mad.AttrPKeyTable })
	c := r.atAPI("Bearer "+r.token("ic"), nil)
	c.transport.ResponseHeaderTimeout = 50 * time.Second
	c.replay("/ufmRest", `
		POST /resources/pkeys {"pkey":"0x2a","guids":["$H1"]} -> {}
		GET /resources/pkeys/0x2a -> {"partition":"api_pkey_0x2a","ip_over_ib":true}`)
	r.sees(r.ctl("log"), "Not confirmed, and being tried again: H1")
}

func TestTenantsUnderVersion1FromManyClientsAtOnce(t *testing.T) {
	r := start(t, loopbackAPI, closedFabric(t))
	c := r.atAPI("Bearer "+r.token("cloud"), nil)
	var calls sync.WaitGroup
	for host := 1; host < 16; host++ {
		calls.Go(func() {
			c.want(200, "POST /api/v1/partition/join", fmt.Sprintf(`{"pkey":"0x2a","node":["H%d"],"index0":true}`, host), `"confirmed":1`)
			c.want(200, "GET /ufmRest/resources/pkeys/0x2a?guids_data=true", "", r.guid(fmt.Sprint("H", host)))
		})
	}
	calls.Wait()
	c.want(200, "POST /api/v1/partition/qos", `{"pkey":"0x2a","mtu":4096}`)
	c.want(200, "POST /api/v1/partition/leave", `{"pkey":"0x2a","node":["H[2-15]","0x0200000000000001"]}`, `"confirmed":14`)
	c.want(200, "GET /api/v1/tenants?pkey=0x2a", "", `"mtu":4096`, `"state":"confirmed"`)
	r.holds("H1", 0x802a, 0x7fff)
	r.holds("H15", 0x7fff)
	c.want(200, "POST /api/v1/partition/delete?pkey=0x2a", "", `"confirmed":1`)
	if joins := r.trail("partition/join"); len(joins) != 15 {
		t.Errorf("the trail has %q", joins)
	}
}
