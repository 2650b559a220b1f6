//go:build !amd64

package wide

func relax(f *front, switches, changed []int32) int { return relaxPortably(f, switches, changed) }

func reprice(t *tariff) { repricePortably(t) }
