package subnet

import "iter"

// LinkedPorts yields both ends of every cable.
func (s *Subnet) LinkedPorts() iter.Seq[End] {
	return func(yield func(End) bool) {
		for i, n := range s.Nodes {
			for number := 1; n != nil && number < len(n.Ports); number++ {
				if n.Ports[number].Linked() && !yield(End{Node: int32(i), Port: uint8(number)}) {
					return
				}
			}
		}
	}
}
