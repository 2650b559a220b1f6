package record

// FullMember is the bit of a P_Key that lets its holder talk to limited members.
const FullMember = 0x8000

// DefaultPKey is full membership of the default partition.
const DefaultPKey = 0xffff

// Partition strips the membership bit from a P_Key. No partition has the number 0.
func Partition(pkey uint16) uint16 { return pkey &^ FullMember }

// PKeys is a port's P_Key table.
type PKeys []uint16

// Find returns the table's strongest key for pkey's partition, or 0.
func (t PKeys) Find(pkey uint16) (found uint16) {
	for _, key := range t {
		if Partition(key) == Partition(pkey) && Partition(key) != 0 {
			found |= key
		}
	}
	return found
}

// Full reports whether the table makes its port a full member of pkey's partition.
func (t PKeys) Full(pkey uint16) bool { return t.Find(pkey)&FullMember != 0 }

// Talks reports whether two ports can talk in pkey's partition. Two limited members cannot.
func (t PKeys) Talks(other PKeys, pkey uint16) bool {
	a, b := t.Find(pkey), other.Find(pkey)
	return a != 0 && b != 0 && (a|b)&FullMember != 0
}

// Common returns t's key for the lowest partition in which the two ports can talk, or 0.
func (t PKeys) Common(other PKeys) (lowest uint16) {
	for _, key := range t {
		if lowest != 0 && Partition(key) > Partition(lowest) {
			continue
		}
		if theirs := other.Find(key); theirs != 0 && (key|theirs)&FullMember != 0 {
			lowest = key
		}
	}
	return lowest
}
