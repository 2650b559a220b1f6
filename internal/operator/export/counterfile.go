package export

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/text/plain"
)

// counterColumns has OpenSM's names, in its order. readable is the name in its other layout, if that differs.
var counterColumns = []struct {
	perfmgr.Counter
	name, readable string
}{
	{perfmgr.SymbolErrors, "symbol_err_cnt", ""}, {perfmgr.LinkRecoveries, "link_err_recover", ""}, {perfmgr.LinkDowned, "link_downed", ""},
	{perfmgr.RcvErrors, "rcv_err", ""}, {perfmgr.RcvRemotePhysicalErrors, "rcv_rem_phys_err", ""}, {perfmgr.RcvSwitchRelayErrors, "rcv_switch_relay_err", ""},
	{perfmgr.XmitDiscards, "xmit_discards", ""}, {perfmgr.XmitConstraintErrors, "xmit_constraint_err", ""}, {perfmgr.RcvConstraintErrors, "rcv_constraint_err", ""},
	{perfmgr.LinkIntegrityErrors, "link_int_err", "link_integrity_err"}, {perfmgr.BufferOverruns, "buf_overrun_err", ""},
	{perfmgr.VL15Dropped, "vl15_dropped", ""}, {perfmgr.XmitWait, "xmit_wait", ""},
	{perfmgr.XmitData, "xmit_data", ""}, {perfmgr.RcvData, "rcv_data", ""}, {perfmgr.XmitPackets, "xmit_pkts", ""}, {perfmgr.RcvPackets, "rcv_pkts", ""},
	{perfmgr.UnicastXmitPackets, "unicast_xmit_pkts", ""}, {perfmgr.UnicastRcvPackets, "unicast_rcv_pkts", ""},
	{perfmgr.MulticastXmitPackets, "multicast_xmit_pkts", ""}, {perfmgr.MulticastRcvPackets, "multicast_rcv_pkts", ""},
}

// WriteCounters writes every port's totals as OpenSM's dump_counters does, readably or separated by tabs.
func WriteCounters(f *inspect.Fabric, w *bytes.Buffer, tabs bool) {
	descriptions := f.Monitor.Gone()
	for _, n := range f.All() {
		descriptions[n.Info.GUID()] = n.Description
	}
	heading := "\nName\tGUID\tActive\tPort\tLast Reset\tLast Error Update\tLast Data Update"
	for _, c := range counterColumns {
		heading += "\t" + c.name
	}
	began := f.Monitor.Began().Format(time.ANSIC)
	for _, guid := range slices.Sorted(maps.Keys(descriptions)) {
		name, active := plain.Text(f.Names.Name(guid, descriptions[guid])), strings.ToUpper(fmt.Sprint(f.Has(guid)))
		if tabs {
			fmt.Fprintln(w, heading)
		}
		f.Monitor.Ports(guid, func(number uint8, p *perfmgr.Port) {
			polled := p.Polled.Format(time.ANSIC)
			if tabs {
				fmt.Fprintf(w, "%s\t%#x\t%s\t%d\t%s\t%s\t%s", name, guid, active, number, began, polled, polled)
				for _, c := range counterColumns {
					fmt.Fprintf(w, "\t%d", p.Totals[c.Counter])
				}
				fmt.Fprintln(w)
				return
			}
			line := func(label string, value any) { fmt.Fprintf(w, "     %-20s : %v\n", label, value) }
			fmt.Fprintf(w, "\"%s\" %#x active %s port %d\n", name, guid, active, number)
			line("Last Reset", began)
			line("Last Error Update", polled)
			for _, c := range counterColumns {
				if c.Counter == perfmgr.XmitData {
					line("Last Data Update", polled)
				}
				line(cmp.Or(c.readable, c.name), p.Totals[c.Counter])
			}
		})
	}
}
