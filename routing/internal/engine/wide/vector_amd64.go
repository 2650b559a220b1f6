package wide

import "golang.org/x/sys/cpu"

func relax(f *front, switches, changed []int32) int {
	if cpu.X86.HasAVX2 {
		return relaxAVX2(f, switches, changed)
	}
	return relaxPortably(f, switches, changed)
}

//go:noescape
func relaxAVX2(f *front, switches, changed []int32) int

func reprice(t *tariff) {
	if cpu.X86.HasAVX2 {
		repriceAVX2(t)
	} else {
		repricePortably(t)
	}
}

//go:noescape
func repriceAVX2(t *tariff)
