package control_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/lab"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

const packaging = "../../../packaging"

func TestPortMetricsHaveTheExportersNames(t *testing.T) {
	r := startOn(t, "fattree2:4")
	if got := r.get("/metrics/ports"); strings.Contains(got, "_total") || !strings.Contains(got, "infiniband_switch_uplink_info") {
		t.Errorf("before any poll:\n%s", got)
	}
	r.fabric.SetDescription(r.fabric.Node("node00003 HCA-1"), hostile)
	r.ctl("update_desc")
	r.count("leaf-0-1", 3, "SymbolErrorCounter", 77)
	r.count("leaf-0-1", 3, "QP1Dropped", 5)
	r.count("node00002 HCA-1", 1, "PortXmitData", 250_000_000_000)
	r.count("node00002 HCA-1", 1, "PortFECUncorrectableBlockCtr", 9)
	r.ctl("perfmgr", "sweep")
	scrape := r.get("/metrics/ports")
	const leaf, host = `guid="0x0002c90200000020"`, `guid="0x0002c90300000031"`
	r.sees(scrape,
		`infiniband_switch_port_symbol_error_total{`+leaf+`,port="3"} 77`+"\n", `infiniband_switch_port_qp1_dropped_total{`+leaf+`,port="3"} 5`+"\n",
		`infiniband_hca_port_transmit_data_bytes_total{`+host+`,port="1"} 100000000`, `infiniband_hca_port_fec_uncorrectable_blocks_total{`+host+`,port="1"} 9`+"\n",
		`infiniband_switch_port_rate_bytes_per_second{`+leaf+`,port="3"} 12500000000`+"\n", `infiniband_hca_raw_rate_bytes_per_second{`+host+`} 12890625000`+"\n",
		`infiniband_switch_info{`+leaf+`,switch="leaf-0-1",lid="`, `infiniband_hca_info{`+host+`,hca="node00002 HCA-1",lid="`,
		`infiniband_switch_uplink_info{`+leaf+`,port="1",switch="leaf-0-1",uplink="node00002 HCA-1",uplink_`+host+`,uplink_type="CA",uplink_port="1",uplink_lid="`,
		`infiniband_hca_uplink_info{`+host+`,port="1",hca="node00002 HCA-1",uplink="leaf-0-1",uplink_`+leaf+`,uplink_type="SW",uplink_port="1",uplink_lid="`)
	for name := range strings.FieldsSeq(`receive_data_bytes transmit_packets receive_packets unicast_transmit_packets unicast_receive_packets
		multicast_transmit_packets multicast_receive_packets transmit_wait link_error_recovery link_downed receive_errors receive_remote_physical_errors
		receive_switch_relay_errors transmit_discards transmit_constraint_errors receive_constraint_errors local_link_integrity_errors
		excessive_buffer_overrun_errors vl15_dropped`) {
		if switches, hosts := strings.Count(scrape, "\ninfiniband_switch_port_"+name+"_total{"), strings.Count(scrape, "\ninfiniband_hca_port_"+name+"_total{"); switches != 24 || hosts != 8 {
			t.Errorf("%s has %d and %d series", name, switches, hosts)
		}
	}
	standby := r.fabric.Start(r.fabric.End("node00007 HCA-1", 1), statedir.Memory(), "listen 127.0.0.1:0")
	standby.Until("it is a standby", func() bool { return standby.Status.State().SM == mad.SMStandby && standby.Status.Subnet() != nil })
	if got := serve(t, r.fabric, standby, control.Daemon{}).get("/metrics/ports"); got != "" || strings.Contains(r.get("/metrics"), "infiniband_") {
		t.Errorf("ports are served elsewhere too:\n%s", got)
	}
	lab.Require(t, "promtool")
	check := exec.Command("promtool", "check", "metrics")
	check.Stdin = strings.NewReader(scrape)
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}

// A prometheus is a real one, which scrapes a rig and has the alert rules.
type prometheus struct {
	*lab.Process
	t       *testing.T
	address string
}

func startPrometheus(r *rig) *prometheus {
	t := r.t
	lab.Require(t, "prometheus")
	l, err := lab.Open()
	must(t, err)
	t.Cleanup(func() { l.Close() })
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, free.Close())
	rules, err := filepath.Abs(filepath.Join(packaging, "alerts.yml"))
	must(t, err)
	config := write(t, "prometheus.yml", fmt.Sprintf(`
global: {scrape_interval: 250ms, evaluation_interval: 500ms}
rule_files: [%q]
scrape_configs:
  - {job_name: weft, static_configs: [{targets: [%[2]q]}]}
  - {job_name: infiniband, metrics_path: /metrics/ports, static_configs: [{targets: [%[2]q]}]}
`, rules, r.server.Listener.Addr().String()))
	p, err := l.Start(l.Command(t.Context(), "", "prometheus", "--config.file", config, "--storage.tsdb.path", l.Dir, "--web.listen-address", free.Addr().String()))
	must(t, err)
	must(t, p.WaitFor("Server is ready", time.Minute))
	return &prometheus{p, t, free.Addr().String()}
}

func (p *prometheus) ask(path string, data any) {
	p.t.Helper()
	response, err := http.Get("http://" + p.address + "/api/v1/" + path)
	must(p.t, err)
	defer response.Body.Close()
	answer := struct {
		Error string
		Data  any
	}{Data: data}
	if must(p.t, json.NewDecoder(response.Body).Decode(&answer)); answer.Error != "" {
		p.t.Fatalf("%s: %s", path, answer.Error)
	}
}

func (p *prometheus) finds(query string) bool {
	p.t.Helper()
	var data struct{ Result []any }
	p.ask("query?query="+url.QueryEscape(query), &data)
	return len(data.Result) > 0
}

// await does something again and again, until every query has found a series.
func (p *prometheus) await(meanwhile func(), queries ...string) {
	p.t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for _, query := range queries {
		for ; !p.finds(query); time.Sleep(250 * time.Millisecond) {
			if meanwhile(); time.Now().After(deadline) {
				p.t.Fatalf("%s finds nothing\n%s", query, p.Log())
			}
		}
	}
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	text, err := os.ReadFile(filepath.Join(packaging, "dashboard.json"))
	must(t, err)
	must(t, json.Unmarshal([]byte(strings.NewReplacer("$job", "weft", "$ports", "infiniband", "$switch", ".*", "$window", "1m").Replace(string(text))), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).ReplaceAllString(variable.Query, `$1 unless on ($2) vector(1)`))
		}
	}
	return queries
}

func TestEveryQueryOfTheDashboardAndTheRulesWorksInPrometheus(t *testing.T) {
	if testing.Short() {
		t.Skip("Prometheus takes 5 s to begin")
	}
	t.Parallel()
	r := startOn(t, "fattree2:4")
	p, f := startPrometheus(r), r.fabric
	defer simhost.Start(f.Fabric, simhost.Options{}).Stop()
	r.Metrics.SA.Dropped("test")
	f.PowerOff(f.Node("leaf-0-3"))
	for range 3 {
		f.Cut(f.End("leaf-0-2", 3))
		r.ctl("resweep")
		f.Restore(f.End("leaf-0-2", 3))
		r.ctl("resweep")
	}
	queries := dashboardQueries(t)
	p.await(func() {
		for counter := range strings.FieldsSeq(`SymbolErrorCounter PortRcvErrors LinkErrorRecoveryCounter LinkDownedCounter PortXmitWait
			PortXmitDiscards PortFECUncorrectableBlockCtr PortFECCorrectableBlockCtr`) {
			n := map[bool]uint64{false: 2, true: 2000}[counter == "PortXmitDiscards"]
			r.count("leaf-0-1", 1, counter, n)
			r.count("node00002 HCA-1", 1, counter, n)
		}
		f.Reboot(f.Node("node00001 HCA-1"))
		r.ctl("resweep", "light")
		r.ctl("perfmgr", "sweep")
	}, append(queries, `ALERTS{alertname="WeftCableFlaps"}`, `ALERTS{alertname="WeftCablesHeld"}`, `ALERTS{alertname="WeftSwitchMissing"}`,
		`ALERTS{alertname="WeftFault",kind="cable_down"}`, `ALERTS{alertname="WeftPortDiscards"}`)...)

	var rules struct {
		Groups []struct {
			Rules []struct{ Name, Query, Health string }
		}
	}
	p.ask("rules", &rules)
	count := 0
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			if count++; rule.Health != "ok" {
				t.Errorf("%s is %s", rule.Name, rule.Health)
			}
			// With every threshold out of the way, the rule's selectors and joins must leave a series.
			if query := regexp.MustCompile(`(==|>) [\d.]+`).ReplaceAllString(rule.Query, ">= 0"); rule.Name != "WeftNoMaster" && !p.finds(query) {
				t.Errorf("%s can never fire: %s finds nothing", rule.Name, query)
			}
		}
	}
	if len(queries) < 30 || count < 17 || p.finds(`ALERTS{alertname=~"WeftNoMaster|WeftTwoMasters|WeftUnreachable|WeftCountersStale"}`) {
		t.Errorf("%d queries and %d rules were checked, or a live master raises an alarm", len(queries), count)
	}
	r.server.Close()
	p.await(func() {}, `ALERTS{alertname="WeftNoMaster",job="weft"}`, `ALERTS{alertname="WeftUnreachable"}`)
}
