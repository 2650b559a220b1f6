package subnet

import "iter"

// ChangedSince yields each index whose node differs from an older snapshot's, with the old node and
// the new. Either may be nil, and so may the older snapshot.
func (s *Subnet) ChangedSince(old *Subnet) iter.Seq2[int32, [2]*Node] {
	return func(yield func(int32, [2]*Node) bool) {
		var before []*Node
		if old != nil {
			before = old.Nodes
		}
		for i := range max(len(before), len(s.Nodes)) {
			var pair [2]*Node
			if i < len(before) {
				pair[0] = before[i]
			}
			if i < len(s.Nodes) {
				pair[1] = s.Nodes[i]
			}
			if pair[0] != pair[1] && !yield(int32(i), pair) {
				return
			}
		}
	}
}
