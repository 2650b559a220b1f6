package rows

import (
	"iter"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Faulting in the pages of fresh tables takes longer than filling them. Advice that the kernel refuses costs only time.

const hugePage = 2 << 20

// wantHugePages asks for huge pages under rows that are still untouched.
func wantHugePages(rows [][]byte) {
	for first, end := range extents(rows, hugePage) {
		// The Go heap is mapped in whole huge pages, so rounding outwards stays within it.
		advise(first, end, hugePage, unix.MADV_HUGEPAGE)
	}
}

// Prefault maps the memory of rows, a part at a time, until it is told to stop. It changes no entry.
func Prefault(rows [][]byte, stop func() bool) {
	const part = 256 << 10
	page := uintptr(os.Getpagesize())
	for first, end := range extents(rows, 2*page) {
		for ; first < end; first += part {
			if stop() {
				return
			}
			advise(first, min(first+part, end), page, unix.MADV_POPULATE_WRITE)
		}
	}
}

func advise(first, end, unit, advice uintptr) {
	first, end = first&^(unit-1), (end+unit-1)&^(unit-1)
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, first, end-first, advice)
}

// extents yields the ranges of addresses that rows occupy, joined across small gaps.
func extents(rows [][]byte, gap uintptr) iter.Seq2[uintptr, uintptr] {
	return func(yield func(first, end uintptr) bool) {
		var first, end uintptr
		for _, row := range rows {
			at := uintptr(unsafe.Pointer(unsafe.SliceData(row)))
			if at < first || at > end+gap {
				if end > first && !yield(first, end) {
					return
				}
				first, end = at, at
			}
			end = max(end, at+uintptr(len(row)))
		}
		if end > first {
			yield(first, end)
		}
	}
}
