// Package check explains a policy to its author, and tries it on a topology without touching a fabric.
package check

import (
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/qos"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/text/plain"
)

// Report prints what the site would lose, what the files mean, and then the other warnings. The fabric may be nil.
func Report(w io.Writer, p *policy.Policy, f *topology.Fabric, warnings []string, keys *mkeys.History) {
	losses := len(p.Config.Losses)
	for _, warning := range warnings[:losses] {
		fmt.Fprintln(w, "warning:", warning)
	}
	explain(w, p)
	fmt.Fprintln(w, "isolation:", p.Isolation(p.HostKeys(f), keys.Exposed()))
	if keys.Exposed() {
		warnings = append(warnings, mkeys.ExposedAdvice)
	}
	for _, warning := range warnings[losses:] {
		fmt.Fprintln(w, "warning:", warning)
	}
	fmt.Fprintf(w, "ok, warnings: %d\n", len(warnings))
}

// explain says which files were read and what they mean, with codes spelled out.
func explain(w io.Writer, p *policy.Policy) {
	if p.Config.File == "" {
		fmt.Fprintln(w, "options: no file")
	} else {
		fmt.Fprintf(w, "options: %s\n", plain.Text(p.Config.File))
	}
	for _, input := range p.Config.Inputs() {
		fmt.Fprintf(w, "%s: %s\n", input.Name, plain.Text(input.Value))
	}
	if p.Config.PartitionConfigFile == "" {
		fmt.Fprintln(w, "there is no partition file, so every port is a full member of the default partition")
	}
	explainPartitions(w, p.Partitions)
	for _, level := range p.QoS.Levels {
		explainLevel(w, level)
	}
}

func explainPartitions(w io.Writer, p *partition.Policy) {
	groups := map[uint16][]partition.Group{}
	for _, g := range p.Groups {
		groups[g.PKey&^partition.Full] = append(groups[g.PKey&^partition.Full], g)
	}
	members := p.Members()
	for _, each := range p.Partitions {
		fmt.Fprintf(w, "partition %q, P_Key %#04x, SL %d: %s\n", each.Name, each.PKey, each.SL, members[each.PKey])
		for _, g := range groups[each.PKey] {
			fmt.Fprintf(w, "  group %s: mtu=%d is %s, rate=%d is %s, SL %d, Q_Key %#x\n",
				netip.AddrFrom16(g.MGID), g.MTU, mtuName(g.MTU), g.Rate, record.RateName(g.Rate), g.SL, g.QKey)
		}
	}
}

func explainLevel(w io.Writer, l *qos.Level) {
	parts := []string{fmt.Sprintf("SL %d", l.SL)}
	if l.MTULimit != 0 {
		parts = append(parts, fmt.Sprintf("mtu-limit %d is %s", l.MTULimit, mtuName(l.MTULimit)))
	}
	if l.RateLimit != 0 {
		parts = append(parts, fmt.Sprintf("rate-limit %d is %s", l.RateLimit, record.RateName(l.RateLimit)))
	}
	if l.HasPacketLife {
		parts = append(parts, fmt.Sprintf("packet-life %d is %.4g ms", l.PacketLife, 0.004096*float64(uint64(1)<<l.PacketLife)))
	}
	fmt.Fprintf(w, "QoS level %q: %s\n", l.Name, strings.Join(parts, ", "))
}

func mtuName(code uint8) string { return fmt.Sprintf("%d bytes", record.MTUBytes(code)) }
