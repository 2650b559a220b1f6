package audit

import (
	"fmt"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/saved"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
)

// tolerated is how high the counters that blame a link may stand. Nobody knows when they were last cleared,
// and every restart of a neighbour adds a few.
var tolerated = map[string]uint64{
	"SymbolErrorCounter": 10, "LinkErrorRecoveryCounter": 10, "LinkDownedCounter": 50, "PortRcvErrors": 10,
	"LocalLinkIntegrityErrors": 2, "ExcessiveBufferOverrunErrors": 2,
}

// checkCounters reads every port's error counters, and again those that are high.
func (a *auditor) checkCounters() {
	if a.isCold() {
		return
	}
	var questions, again []question
	unread, fields, first := 0, mad.PortCounters(), map[question]*[mad.DataSize]byte{}
	for e := range a.net.LinkedPorts() {
		if agent := a.net.EndPort(e); a.reaches(agent) {
			questions = append(questions, question{agent, mad.ClassPerformance, saved.AttrPortCounters, uint32(e.Port)})
		} else {
			unread++
		}
	}
	describe := func(data *[mad.DataSize]byte, text func(c mad.CounterField, value, limit uint64) string) string {
		var parts []string
		for _, c := range fields {
			if limit, blames := tolerated[c.Name]; blames {
				if part := text(c, c.Get(data[:]), limit); part != "" {
					parts = append(parts, c.Name+" "+part)
				}
			}
		}
		return strings.Join(parts, ", ")
	}
	high := func(c mad.CounterField, value, limit uint64) string {
		switch {
		case value == c.Max():
			return fmt.Sprint(value, " (its limit)")
		case value > limit:
			return fmt.Sprint(value)
		}
		return ""
	}
	a.get(questions, func(q question, op *smp.Op) {
		if !op.OK() {
			unread++
		} else if describe(&op.Data, high) != "" {
			first[q] = new(op.Data)
		}
	})
	for _, q := range questions {
		if first[q] != nil {
			again = append(again, q)
		}
	}
	rises := map[question]string{}
	a.ask(again, func(q question, op *smp.Op) {
		rises[q] = describe(&op.Data, func(c mad.CounterField, value, _ uint64) string {
			if before := c.Get(first[q][:]); op.OK() && value > before {
				return fmt.Sprintf("from %d to %d", before, value)
			}
			return ""
		})
	})
	rising := a.finder(api.Error, "rising_errors", "ports whose errors rose during the audit")
	erring := a.finder(api.Warning, "link_errors", "ports that have counted errors since their counters were last cleared")
	for _, q := range again {
		e := subnet.End{Node: q.at.Node, Port: uint8(q.modifier)}
		if far := a.portAt(a.net.Port(e).Peer); rises[q] != "" {
			rising(e, "%s, on the cable to %v", rises[q], far)
		} else {
			erring(e, "%s, on the cable to %v", describe(first[q], high), far)
		}
	}
	if unread > 0 {
		a.find(api.Notice, "counters_unread", "the counters of %d ports could not be read; that takes routes both ways, and full membership of the default partition at one end", unread)
	}
}

// reaches reports whether a MAD other than an SMP could get to an end port and back.
func (r *reading) reaches(e subnet.End) bool {
	own, other := r.net.Port(r.net.Local), r.net.Port(e)
	return own.LID != 0 && other.LID != 0 && r.follow(r.net.Local, other.LID, nil) && r.follow(e, own.LID, nil) &&
		(e == r.net.Local || !own.PKeysKnown || !other.PKeysKnown || record.PKeys(own.PKeys).Talks(other.PKeys, record.DefaultPKey))
}
