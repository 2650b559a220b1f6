package hops

// Choices holds, for each link of one switch, the set of destinations to which it begins a shortest legal path.
type Choices struct {
	t    *Table
	sets []uint64
	// want is the value that a next hop must have, and valid marks where there is one.
	want  [maxDigits][]digit
	valid []uint64
	// upward is valid without the destinations to which the switch descends.
	upward []uint64
}

// NewChoices returns memory for one goroutine, good until the next Compute.
func (t *Table) NewChoices() *Choices {
	c := &Choices{
		t: t, sets: make([]uint64, t.g.MaxDegree*t.words),
		valid: make([]uint64, t.words), upward: make([]uint64, t.words),
	}
	for i := range t.used {
		c.want[i] = make([]digit, t.words)
	}
	return c
}

// Of returns the destinations of the switch's i-th link.
func (c *Choices) Of(i int) []uint64 { return c.sets[i*c.t.words:][:c.t.words] }

// Has reports whether the switch's i-th link leads to a destination.
func (c *Choices) Has(i int, to int32) bool { return c.sets[i*c.t.words+int(to>>6)]>>(to&63)&1 != 0 }

// Load works out the choices of a switch.
//
// Whatever the table holds, a chosen link leads to a lower value, and a link that goes down leads to a
// switch that will not go up. So tables made of choices alone have no loop and no forbidden turn.
func (c *Choices) Load(s int32) {
	t, weight := c.t, 0
	first, links := t.g.Switches[s].FirstLink, t.g.LinksOf(s)
	for i := range links {
		if w := t.weight(first + int32(i)); w != weight {
			weight = w
			c.subtract(s, weight)
		}
		link, set := &links[i], c.Of(i)
		at := int(link.To) * t.words
		if t.goesUp(link) {
			match(set, c.upward, c.upward, c.want[0], t.digits[0][at:])
		} else {
			match(set, c.valid, t.descending[at:], c.want[0], t.digits[0][at:])
		}
		for d := 1; d < t.used; d++ {
			match(set, set, set, c.want[d], t.digits[d][at:])
		}
	}
}

// match keeps the destinations in both a and b at which two digits are equal.
func match(out, a, b []uint64, want, have []digit) {
	a, b, want, have = a[:len(out)], b[:len(out)], want[:len(out)], have[:len(out)]
	for w := range out {
		both := a[w] & b[w]
		if both != 0 {
			x, y := &want[w], &have[w]
			both &^= (x.b0 ^ y.b0) | (x.b1 ^ y.b1) | (x.b2 ^ y.b2) | (x.b3 ^ y.b3)
		}
		out[w] = both
	}
}

func (c *Choices) subtract(s int32, weight int) {
	t := c.t
	for w := range c.valid {
		at, rest := int(s)*t.words+w, uint64(weight)
		var borrow, positive uint64
		minus := func(bit uint64) uint64 {
			k := -(rest & 1)
			difference := bit ^ k ^ borrow
			rest, borrow, positive = rest>>1, ^bit&(k|borrow)|k&borrow, positive|difference
			return difference
		}
		for i := range t.used {
			d := t.digits[i][at]
			c.want[i][w] = digit{minus(d.b0), minus(d.b1), minus(d.b2), minus(d.b3)}
		}
		if rest != 0 {
			positive = 0
		}
		c.valid[w] = positive &^ borrow
		c.upward[w] = c.valid[w] &^ t.descending[at]
	}
}

// Transpose turns the sets of up to 64 links into a mask for each destination, in which bit k stands for
// links[k]. masks has 64 entries for each word of a set.
func (c *Choices) Transpose(links []uint8, masks []uint64) {
	for w := range c.t.words {
		m := (*[64]uint64)(masks[w*64:])
		for k, i := range links {
			m[k] = c.sets[int(i)*c.t.words+w]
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
