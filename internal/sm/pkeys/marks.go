package pkeys

// maxMarks is twice the ports of the largest fabric, since ports that leave keep their marks.
const maxMarks = 100_000

// Marks holds, by port GUID, how many slots a port has ever used, where its table no longer shows
// that because its last keys were removed.
type Marks map[uint64]int

// set records that a port has used some slots, and is about to get a table of some length.
func (m Marks) set(guid uint64, used, length int) {
	if _, marked := m[guid]; used == 0 {
		delete(m, guid)
	} else if used > length && (marked || len(m) < maxMarks) {
		m[guid] = used
	}
}
