package hops

import "github.com/weft-sm/weft/routing/internal/graph"

// Choices holds, for each link of one switch, the set of destinations to which it begins a shortest legal path.
type Choices struct {
	t     *Table
	words int
	sets  []uint64
	up    []bool
}

// NewChoices returns memory for one goroutine, good until the next Compute.
func (t *Table) NewChoices() *Choices {
	return &Choices{t: t, words: t.Words(), sets: make([]uint64, t.g.MaxDegree*t.Words()), up: make([]bool, t.g.MaxDegree)}
}

// Of returns the destinations of the switch's i-th link.
func (c *Choices) Of(i int) []uint64 { return c.sets[i*c.words:][:c.words] }

// Has reports whether the switch's i-th link leads to a destination.
func (c *Choices) Has(i int, to int32) bool { return c.sets[i*c.words+int(to>>6)]>>(to&63)&1 != 0 }

// A goal is the value that a next hop must have, for a batch of destinations.
type goal struct {
	digits [maxDigits][batchWords]digit
	// valid marks where there is such a value, and upward where the switch does not descend either.
	valid, upward [batchWords]uint64
}

// Load works out the choices of a switch.
//
// Whatever the table holds, a chosen link leads to a lower value, and a link that goes down leads to a
// switch that will not go up. So tables made of choices alone have no loop and no forbidden turn.
func (c *Choices) Load(s int32) {
	t := c.t
	first, links := t.g.Switches[s].FirstLink, t.g.LinksOf(s)
	up := c.up[:len(links)]
	for i := range links {
		up[i] = t.goesUp(&links[i])
	}
	var want goal
	for index := range t.parts {
		p := &t.parts[index]
		// Links of one weight share a goal.
		for from, to := 0, len(links); from < len(links); from, to = to, len(links) {
			weight := t.weight(first + int32(from))
			if t.rule.Weight != nil {
				for to = from + 1; to < len(links) && t.weight(first+int32(to)) == weight; {
					to++
				}
			}
			want.subtract(p, s, weight)
			want.match(p, links[from:to], up[from:to], c.sets[from*c.words+index*batchWords:], c.words)
		}
	}
}

// match stores, at every stride of sets, the destinations for which a link's next switch meets the goal.
func (g *goal) match(p *part, links []graph.Link, up []bool, sets []uint64, stride int) {
	low, a := p.digits[0], &g.digits[0]
	for i, goesUp := range up {
		next, set := links[i].To, batch{g.upward[0], g.upward[1], g.upward[2], g.upward[3]}
		if !goesUp {
			d := &p.descending[next]
			set = batch{g.valid[0] & d[0], g.valid[1] & d[1], g.valid[2] & d[2], g.valid[3] & d[3]}
		}
		out := (*[batchWords]uint64)(sets[i*stride:])
		if set.empty() {
			*out = [batchWords]uint64{}
			continue
		}
		b := &low[next]
		out[0] = set.w0 &^ a[0].differs(&b[0])
		out[1] = set.w1 &^ a[1].differs(&b[1])
		out[2] = set.w2 &^ a[2].differs(&b[2])
		out[3] = set.w3 &^ a[3].differs(&b[3])
	}
	for k := 1; k < len(p.digits); k++ {
		for i := range links {
			for w := range batchWords {
				sets[i*stride+w] &^= g.digits[k][w].differs(&p.digits[k][links[i].To][w])
			}
		}
	}
}

func (d *digit) differs(e *digit) uint64 {
	return (d.b0 ^ e.b0) | (d.b1 ^ e.b1) | (d.b2 ^ e.b2) | (d.b3 ^ e.b3)
}

// subtract takes a weight off a switch's values, as an adder would, one bit plane after another.
func (g *goal) subtract(p *part, s int32, weight int) {
	for w := range batchWords {
		rest := uint64(weight)
		var borrow, positive uint64
		minus := func(bit uint64) uint64 {
			k := -(rest & 1)
			difference := bit ^ k ^ borrow
			rest, borrow, positive = rest>>1, ^bit&(k|borrow)|k&borrow, positive|difference
			return difference
		}
		for i, digits := range p.digits {
			d := &digits[s][w]
			g.digits[i][w] = digit{minus(d.b0), minus(d.b1), minus(d.b2), minus(d.b3)}
		}
		if rest != 0 {
			positive = 0
		}
		g.valid[w] = positive &^ borrow
		g.upward[w] = g.valid[w] &^ p.descending[s][w]
	}
}

// Transpose turns the sets of up to 64 links into a mask for each destination, in which bit k stands for
// links[k]. masks has 64 entries for each word of a set.
func (c *Choices) Transpose(links []uint8, masks []uint64) {
	for w := range (len(c.t.g.Switches) + 63) / 64 {
		m := (*[64]uint64)(masks[w*64:])
		for k, i := range links {
			m[k] = c.sets[int(i)*c.words+w]
		}
		clear(m[len(links):])
		transpose(m)
	}
}

// transpose mirrors a matrix of bits by swapping ever smaller blocks.
func transpose(m *[64]uint64) {
	swapBlocks(m, 32, 0x00000000ffffffff)
	swapBlocks(m, 16, 0x0000ffff0000ffff)
	swapBlocks(m, 8, 0x00ff00ff00ff00ff)
	swapBlocks(m, 4, 0x0f0f0f0f0f0f0f0f)
	swapBlocks(m, 2, 0x3333333333333333)
	swapBlocks(m, 1, 0x5555555555555555)
}

func swapBlocks(m *[64]uint64, width uint, low uint64) {
	for k := range uint(32) {
		i := (k + k&^(width-1)) & 63
		a, b := m[i], m[(i+width)&63]
		swap := (a>>width ^ b) & low
		m[i], m[(i+width)&63] = a^swap<<width, b^swap
	}
}
