package wide

// A Price is what a link costs whose load is x times the mean: Linear·x + Square·x² + Steep·x⁸.
type Price struct{ Linear, Square, Steep float32 }

func (p Price) times(unit float32) Price {
	return Price{unit * p.Linear, unit * p.Square, unit * p.Steep}
}

// vector is how many arcs are priced at once. The arrays of a tariff are padded to a multiple of it.
const vector = 8

// A tariff turns loads into keys. Its slices are by arc, and the assembly depends on its layout.
type tariff struct {
	// A stream takes the others to have added what it has. So an arc's load is (settled + streams·added)·cost, and x is that times perMean.
	settled, cost    []float32
	added            []int32
	idle, keys       []uint32
	streams, perMean float32
	price            Price
	dearest          float32
}

// repricePortably rounds every product, so that no compiler fuses it with a sum.
func repricePortably(t *tariff) {
	for i := range t.keys {
		x := float32(max(t.settled[i]+float32(t.streams*float32(t.added[i])), 0)*t.cost[i]) * t.perMean
		x2 := float32(x * x)
		x4 := float32(x2 * x2)
		gentle := float32(t.price.Linear*x) + float32(t.price.Square*x2)
		price := gentle + float32(t.price.Steep*min(float32(x4*x4), t.dearest))
		t.keys[i] = t.idle[i] + uint32(min(price, t.dearest))<<8
	}
}
