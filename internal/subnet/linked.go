package subnet

import "iter"

// All yields the nodes, and skips the indexes of those that have left.
func (s *Subnet) All() iter.Seq2[int32, *Node] {
	return func(yield func(int32, *Node) bool) {
		for i, n := range s.Nodes {
			if n != nil && !yield(int32(i), n) {
				return
			}
		}
	}
}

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
