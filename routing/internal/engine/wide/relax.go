package wide

// Width is how many destinations are searched for at once. Each has a column in the arrays of a search.
const Width = 16

// An exit names one of a switch's arcs, from 1 for the first. Ranked arcs are sorted from the highest rank down,
// so a route may pass through a switch whose exit is no greater than some limit.
const (
	arrived = 0
	noExit  = 255
)

// A label is what a switch offers its neighbours for one destination: the price of its route in the low bits,
// and above them a class, which says who may pass through. The class is offset so that labels compare as signed numbers.
type label = int32

const (
	totalBits = 24
	totalMask = 1<<totalBits - 1
)

func newLabel(class uint8, total uint32) label { return (int32(class)-128)<<totalBits | int32(total) }

// An arc is a link as relax reads it. The assembly depends on its layout, and on that of a front.
type arc struct {
	to int32
	// limit is the greatest label that the next switch may have.
	limit label
	// toll is the index of what each column adds to the key.
	toll int32
}

// lastExit is the greatest exit of the next switch that a route over the arc may take.
func (a arc) lastExit() uint8 { return uint8(a.limit>>totalBits + 128) }

// A front is the state of one search.
type front struct {
	// Switch s has arcs[first[s]:first[s+1]].
	first []int32
	arcs  []arc
	// keys holds each arc's price, and in the low byte its exit.
	keys   []uint32
	labels [][Width]label
	exits  [][Width]uint8
	tolls  [][Width]uint32
	// fixed has the bits of a label that never change. If it is 0, a switch's class is its exit.
	fixed label
	// ceiling is the total of a switch without a route. No arc's price takes it past totalMask.
	ceiling uint32
}

// relaxPortably gives each of some switches in turn its cheapest legal exit in every column.
// It lists those whose labels changed, and returns how many they are.
func relaxPortably(f *front, switches, changed []int32) (count int) {
	for _, s := range switches {
		var keys [Width]uint32
		for i := range keys {
			keys[i] = 1<<32 - 1
		}
		for n := f.first[s]; n < f.first[s+1]; n++ {
			a, key := f.arcs[n], f.keys[n]
			tolls := &f.tolls[a.toll]
			for i, next := range &f.labels[a.to] {
				illegal := uint32((int64(a.limit) - int64(next)) >> 63)
				keys[i] = min(keys[i], uint32(next)<<8+key+tolls[i]|illegal)
			}
		}
		before := f.labels[s]
		for i, old := range before {
			exit, total := uint8(keys[i]), keys[i]>>8
			if old&totalMask == 0 {
				exit, total = arrived, 0
			} else if total >= f.ceiling {
				exit, total = noExit, f.ceiling
			}
			f.exits[s][i], f.labels[s][i] = exit, newLabel(exit, total)&^f.fixed|old&f.fixed
		}
		if f.labels[s] != before {
			changed[count] = s
			count++
		}
	}
	return count
}
