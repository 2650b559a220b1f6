package export

import (
	"bufio"
	"fmt"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/subnet"
)

// The names are those of infiniband_exporter, and in its manner for the FEC counters, which it lacks.
var counterNames = [...]string{
	perfmgr.XmitData: "transmit_data_bytes", perfmgr.RcvData: "receive_data_bytes",
	perfmgr.XmitPackets: "transmit_packets", perfmgr.RcvPackets: "receive_packets", perfmgr.XmitWait: "transmit_wait",
	perfmgr.UnicastXmitPackets: "unicast_transmit_packets", perfmgr.UnicastRcvPackets: "unicast_receive_packets",
	perfmgr.MulticastXmitPackets: "multicast_transmit_packets", perfmgr.MulticastRcvPackets: "multicast_receive_packets",
	perfmgr.SymbolErrors: "symbol_error", perfmgr.LinkRecoveries: "link_error_recovery", perfmgr.LinkDowned: "link_downed",
	perfmgr.RcvErrors: "receive_errors", perfmgr.RcvRemotePhysicalErrors: "receive_remote_physical_errors",
	perfmgr.RcvSwitchRelayErrors: "receive_switch_relay_errors", perfmgr.XmitDiscards: "transmit_discards",
	perfmgr.XmitConstraintErrors: "transmit_constraint_errors", perfmgr.RcvConstraintErrors: "receive_constraint_errors",
	perfmgr.LinkIntegrityErrors: "local_link_integrity_errors", perfmgr.BufferOverruns: "excessive_buffer_overrun_errors",
	perfmgr.VL15Dropped: "vl15_dropped", perfmgr.QP1Dropped: "qp1_dropped",
	perfmgr.SyncHeaderErrors: "sync_header_errors", perfmgr.UnknownBlocks: "unknown_blocks",
	perfmgr.FECCorrectedBlocks: "fec_corrected_blocks", perfmgr.FECUncorrectableBlocks: "fec_uncorrectable_blocks",
	perfmgr.FECCorrectedSymbols: "fec_corrected_symbols",
}

var (
	labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	uplinkTypes  = map[mad.NodeType]string{mad.Switch: "SW", mad.Adapter: "CA", mad.Router: "RT"}
)

// An exportedPort is a linked one. Its labels are the GUID of its end port and its number.
type exportedPort struct {
	subnet.End
	labels string
	has    perfmgr.Set
	totals perfmgr.Values
}

// WritePortMetrics writes every linked port in Prometheus's text format, if this manager is master. A large fabric
// has millions of lines, so it writes them itself, where the client library would build each in memory first.
// It calls pause now and then while it writes nothing.
func WritePortMetrics(f *inspect.Fabric, w *bufio.Writer, pause func()) {
	if f.State.SM != mad.SMMaster {
		return // or the exporter's rules would find every port twice
	}
	if last := f.Monitor.Summary(); last.Polls > 0 {
		gauge := func(name, help string, value any) {
			fmt.Fprintf(w, "%s{collector=\"weft\"} %v\n", family(w, "exporter_"+name, "gauge", help), value)
		}
		gauge("last_execution", "When the last poll began.", last.Start.Unix())
		gauge("collector_duration_seconds", "How long the last poll took.", last.Took.Seconds())
		gauge("collect_timeouts", "Ports that did not answer the last poll.", last.Unanswered)
	}
	counts, names := map[bool]int{}, make([]string, len(f.Nodes))
	for e := range f.LinkedPorts() {
		counts[f.Nodes[e.Node].IsSwitch()]++
	}
	for i, n := range f.Nodes {
		if i%1024 == 0 {
			pause()
		}
		if n != nil {
			names[i] = labelEscapes.Replace(f.Node(int32(i)).Name)
		}
	}
	for _, kind := range [...]string{"switch", "hca"} {
		ports, index := make([]exportedPort, 0, counts[kind == "switch"]), map[subnet.End]int{}
		for e := range f.LinkedPorts() {
			if f.Nodes[e.Node].IsSwitch() == (kind == "switch") {
				index[e], ports = len(ports), append(ports, exportedPort{End: e, labels: fmt.Sprintf(`{guid="%#016x",port="%d"`, f.Port(f.EndPort(e)).GUID, e.Port)})
				if len(ports)%1024 == 0 {
					pause()
				}
			}
		}
		f.EachCurrent(func(e subnet.End, p *perfmgr.Port) {
			if i, ok := index[e]; ok {
				ports[i].has, ports[i].totals = p.Has, p.Totals
			}
		})
		writeInfo(f, w, kind, ports, names)
		writeCounters(w, kind, ports)
	}
}

// family begins one, and returns its whole name.
func family(w *bufio.Writer, name, kind, help string) string {
	name = "infiniband_" + name
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
	return name
}

func writeInfo(f *inspect.Fabric, w *bufio.Writer, kind string, ports []exportedPort, names []string) {
	name := family(w, kind+"_info", "gauge", "The name and LID of a node.")
	for i, p := range ports {
		if own := f.Port(f.EndPort(p.End)); i == 0 || f.EndPort(ports[i-1].End) != f.EndPort(p.End) {
			fmt.Fprintf(w, "%s{guid=\"%#016x\",%s=\"%s\",lid=\"%d\"} 1\n", name, own.GUID, kind, names[p.Node], own.LID)
		}
	}
	name = family(w, kind+"_uplink_info", "gauge", "Where a port's cable leads.")
	for _, p := range ports {
		peer := f.Port(p.End).Peer
		far := f.Port(f.EndPort(peer))
		fmt.Fprintf(w, "%s%s,%s=\"%s\",uplink=\"%s\",uplink_guid=\"%#016x\",uplink_type=\"%s\",uplink_port=\"%d\",uplink_lid=\"%d\"} 1\n",
			name, p.labels, kind, names[p.Node], names[peer.Node], far.GUID, uplinkTypes[f.Nodes[peer.Node].Info.Type()], peer.Port, far.LID)
	}
	for _, raw := range [...]string{"", "raw_"} {
		name = family(w, map[string]string{"switch": "switch_port_", "hca": "hca_"}[kind]+raw+"rate_bytes_per_second", "gauge", "The rate of a port's link.")
		for _, p := range ports {
			rate, signals := inspect.BytesPerSecond(f.Port(p.End).Rate())
			if raw != "" {
				rate = signals
			}
			labels := p.labels
			if kind == "hca" {
				labels, _, _ = strings.Cut(labels, ",")
			}
			writeSample(w, name, labels, uint64(rate+0.5))
		}
	}
}

func writeCounters(w *bufio.Writer, kind string, ports []exportedPort) {
	for i, counterName := range counterNames {
		c, name, unit := perfmgr.Counter(i), "", uint64(1)
		if c == perfmgr.XmitData || c == perfmgr.RcvData {
			unit = 4
		}
		for i := range ports {
			if p := &ports[i]; p.has.Has(c) {
				if name == "" {
					name = family(w, kind+"_port_"+counterName+"_total", "counter", "From "+c.String()+".")
				}
				writeSample(w, name, p.labels, unit*p.totals[c])
			}
		}
	}
}

func writeSample(w *bufio.Writer, name, labels string, value uint64) {
	line := append(append(append(w.AvailableBuffer(), name...), labels...), "} "...)
	_, _ = w.Write(append(strconv.AppendUint(line, value, 10), '\n')) // Flush has the error
}
