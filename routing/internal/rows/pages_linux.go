package rows

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// wantHugePages asks for huge pages under rows that are still untouched. With small pages,
// the faults take several times as long as writing the tables. A refusal costs only that time.
func wantHugePages(rows [][]byte) {
	const hugePage = 2 << 20
	var first, end uintptr
	advise := func() {
		if end-first >= hugePage {
			// The Go heap is mapped in whole huge pages, so rounding outwards stays within it.
			first, end = first&^(hugePage-1), (end+hugePage-1)&^(hugePage-1)
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, first, end-first, unix.MADV_HUGEPAGE)
		}
	}
	for _, row := range rows {
		at := uintptr(unsafe.Pointer(unsafe.SliceData(row)))
		if at < first || at > end+hugePage {
			advise()
			first, end = at, at
		}
		end = max(end, at+uintptr(len(row)))
	}
	advise()
}
