package dependency

import (
	"math/rand/v2"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
)

// The set remembers refusals in two ways. Neither may refuse a turn that only a withdrawn trial stood against.
func TestASetRefusesJustTheTurnsThatCloseACycle(t *testing.T) {
	f, err := topology.Generate("random:3000,16,1")
	if err != nil {
		t.Fatal(err)
	}
	wires, rng := wiring.New(f, nil, 1), rand.New(rand.NewPCG(1, 1))
	anyExit := func(s int32) int32 {
		for {
			if c := wires.Channel(s, uint8(rng.Int32N(wires.Stride))); wires.Channels[c].Peer >= 0 {
				return c
			}
		}
	}
	// Up/down turns from one root make a large graph with no cycle, in which most other turns close one.
	depth := map[int32]int{0: 0}
	for queue := []int32{0}; len(queue) > 0; queue = queue[1:] {
		for _, far := range wires.Ports(queue[0]) {
			if _, seen := depth[far.Peer]; far.Peer >= 0 && !seen {
				depth[far.Peer], queue = len(depth), append(queue, far.Peer)
			}
		}
	}
	anyTurn := func() (u Turn, upDown bool) {
		first := rng.Int32N(int32(len(wires.Switches)))
		u.From = anyExit(first)
		middle := wires.Channels[u.From].Peer
		u.To = anyExit(middle)
		return u, depth[middle] < depth[first] || depth[middle] < depth[wires.Channels[u.To].Peer]
	}
	set, next := Traffic{Wires: wires}.NewSet(), make([][]int32, len(wires.Channels))
	for range 600_000 {
		if u, upDown := anyTurn(); upDown && !set.Has(u) {
			set.Put(u)
			next[u.From] = append(next[u.From], u.To)
		}
	}
	if set.Sort(nil) != nil {
		t.Fatal("up/down turns have a cycle")
	}
	var leads func(from, to int32, seen []bool) bool
	leads = func(from, to int32, seen []bool) bool {
		for i := 0; from != to && i < len(next[from]); i++ {
			if v := next[from][i]; !seen[v] {
				seen[v] = true
				if leads(v, to, seen) {
					return true
				}
			}
		}
		return from == to
	}
	for range 300 {
		var trial []Turn
		for range 8 {
			u, _ := anyTurn()
			had, closes := set.Has(u), leads(u.To, u.From, make([]bool, len(next)))
			if set.Add(u) == closes {
				t.Fatalf("turn %v closes a cycle: %v", u, closes)
			}
			if !had && !closes {
				trial, next[u.From] = append(trial, u), append(next[u.From], u.To)
			}
		}
		keep := rng.IntN(8) == 0
		set.Conclude(keep)
		for i := len(trial) - 1; i >= 0 && !keep; i-- {
			next[trial[i].From] = next[trial[i].From][:len(next[trial[i].From])-1]
		}
	}
	if set.hubs.count == 0 {
		t.Error("no search was long enough to make a hub")
	}
}
