package audit

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/offline"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
)

// Tables that loop on one VL may be safe on the SLs that the SA hands out, as under lash, dfsssp and torus-2QoS.
// So the SA is asked for firstPaths, and if those differ in SL, for up to mostPaths, a few at a time.
const firstPaths, mostPaths, pathWindow = 256, 40_000, 4

// A path is a pair of hosts. Its SL is negative until the SA has given it.
type path struct {
	from, to subnet.End
	sl       int
}

// A channel is one VL of the cable that leaves a switch port.
type channel struct {
	subnet.End
	vl uint8
}

// judgeOnVLs corrects the figures of tables that loop on one VL, and returns a reservation about a loop that stands.
func (a *auditor) judgeOnVLs(live *offline.Figures) string {
	paths, pairs := a.samplePaths()
	sls := a.askSLs(paths[:min(len(paths), firstPaths)])
	switch len(sls) {
	case 0:
		return "; no SA said which SLs they use, so they are taken to share one VL"
	case 1:
		return ""
	}
	maps.Copy(sls, a.askSLs(paths[min(len(paths), firstPaths):]))
	paths = slices.DeleteFunc(paths, func(p path) bool { return p.sl < 0 })
	cycle := a.findCycle(paths)
	live.CreditLoop = cycle != nil
	if cycle == nil {
		for _, p := range paths {
			paths = append(paths, path{p.to, p.from, p.sl})
		}
		cycle, paths = a.findCycle(paths), paths[:len(paths)/2]
	}
	live.CreditLoopWithReplies, live.Cycle = cycle != nil, nil
	for _, c := range cycle {
		n := a.net.Nodes[c.Node]
		live.Cycle = append(live.Cycle, offline.Channel{GUID: api.GUID(n.Info.GUID()), Description: n.Description, Port: c.Port, VL: c.vl})
	}
	if cycle == nil {
		a.find(api.Notice, "layered_routes", "the routes would form a credit loop on one VL, but the SA spreads them over %d SLs; on those, %d of %d paths were followed, and form none",
			len(sls), len(paths), pairs)
	}
	return ""
}

// samplePaths returns pairs of hosts in random order, and how many there are in all.
func (a *auditor) samplePaths() (paths []path, pairs int) {
	var hosts []subnet.End
	for e, p := range a.net.EndPorts() {
		if e.Port != 0 && p.LID != 0 {
			hosts = append(hosts, e)
		}
	}
	random, count := rand.New(rand.NewPCG(0, 0)), len(hosts)
	pairs = count * (count - 1)
	// This is the start of a shuffle of all pairs, which keeps only the places that it has changed.
	moved := map[int]int{}
	for i := range min(pairs, mostPaths) {
		j := i + random.IntN(pairs-i)
		pair := cmp.Or(moved[j], j+1) - 1
		moved[j] = cmp.Or(moved[i], i+1)
		from := pair / (count - 1)
		paths = append(paths, path{hosts[from], hosts[(from+1+pair%(count-1))%count], -1})
	}
	return paths, pairs
}

// askSLs fills in the SLs of paths, and returns those that occur. It gives up on an SA that is silent.
func (a *auditor) askSLs(paths []path) map[int]bool {
	const mostSilences = 2 * pathWindow
	own, sls := a.net.Port(a.net.Local), map[int]bool{}
	sa := hw.Address{LID: own.Info.SMLID(), QP: 1, SL: own.Info.SMSL(), PKeyIndex: smp.Agent(a.net, a.net.Local, mad.ClassSA).PKeyIndex}
	patience := a.wire.pipeline.Timeout * time.Duration(a.wire.pipeline.Retries+1)
	deadlines, silences := map[*path]time.Time{}, 0
	first := uint32(a.wire.sent) // so that no two calls share a transaction ID
	for next := 0; (next < len(paths) || len(deadlines) > 0) && silences < mostSilences && a.wire.err == nil && sa.LID != 0; {
		for ; next < len(paths) && len(deadlines) < pathWindow; next++ {
			var wanted record.Path
			wanted.SetSLID(a.net.Port(paths[next].from).LID)
			wanted.SetDLID(a.net.Port(paths[next].to).LID)
			wanted.SetCount(1)
			request := record.NewRequest(mad.Get, record.AttrPath, record.PathSLID|record.PathDLID|record.PathCount, wanted[:])
			request.SetTID(uint64(first + uint32(next)))
			deadlines[&paths[next]] = time.Now().Add(patience)
			a.wire.send([]hw.Packet{{MAD: request.MAD, Peer: sa, Timeout: patience}})
		}
		a.wire.await(func(p *hw.Packet, now time.Time) {
			switch i := uint32(p.MAD.TID()) - first; {
			case p.MAD.Class() != mad.ClassSA || i >= uint32(next) || deadlines[&paths[i]].IsZero():
			case p.Lost:
				deadlines[&paths[i]] = now
			default:
				delete(deadlines, &paths[i])
				if silences = 0; p.MAD.Status() == 0 && len(p.MAD) >= mad.SAHeaderSize+len(record.Path{}) {
					paths[i].sl = int((*record.Path)(p.MAD[mad.SAHeaderSize:]).SL())
					sls[paths[i].sl] = true
				}
			}
		})
		waiting := len(deadlines)
		maps.DeleteFunc(deadlines, func(_ *path, end time.Time) bool { return !time.Now().Before(end) })
		silences += waiting - len(deadlines)
	}
	return sls
}

// findCycle follows paths on the VLs that the switches give them, and returns channels that each wait for the next.
func (a *auditor) findCycle(paths []path) []channel {
	turn := func(sw int32, in, out uint8) question {
		return question{subnet.End{Node: sw}, 0, mad.AttrSLToVL, uint32(in)<<8 | uint32(out)}
	}
	var questions []question
	tables := map[question][8]byte{}
	for _, p := range paths {
		a.follow(p.from, a.net.Port(p.to).LID, func(sw int32, in, out uint8) {
			if _, listed := tables[turn(sw, in, out)]; !listed && a.net.IsTrunk(subnet.End{Node: sw, Port: out}) {
				tables[turn(sw, in, out)], questions = [8]byte{}, append(questions, turn(sw, in, out))
			}
		})
	}
	a.ask(questions, func(q question, op *smp.Op) { tables[q] = [8]byte(op.Data[:]) })
	var channels []channel
	waits := map[channel][]channel{}
	for _, p := range paths {
		var last channel
		a.follow(p.from, a.net.Port(p.to).LID, func(sw int32, in, out uint8) {
			next := channel{subnet.End{Node: sw, Port: out}, tables[turn(sw, in, out)][p.sl/2] >> (4 - p.sl%2*4) & 0x0f}
			if last.Port != 0 && !slices.Contains(waits[last], next) {
				channels, waits[last] = append(channels, last), append(waits[last], next)
			}
			last = next
		})
	}
	return searchCycle(channels, waits)
}

func searchCycle(starts []channel, waits map[channel][]channel) (cycle []channel) {
	const done = -1
	var stack []channel
	places := map[channel]int{} // from 1, on the stack
	var search func(c channel) bool
	search = func(c channel) bool {
		switch place := places[c]; {
		case place > 0:
			cycle = stack[place-1:]
			return true
		case place == done:
			return false
		}
		stack = append(stack, c)
		if places[c] = len(stack); slices.ContainsFunc(waits[c], search) {
			return true
		}
		stack, places[c] = stack[:len(stack)-1], done
		return false
	}
	if !slices.ContainsFunc(starts, search) {
		return nil
	}
	return cycle
}
