package mkeys_test

import (
	"testing"

	"github.com/weft-sm/weft/internal/policy/mkeys"
)

// The value is sha256sum's. Another would lock a fabric's managers out of each other's keys.
func TestTheDerivationNeverChanges(t *testing.T) {
	if got := (mkeys.Scheme{Key: 0x0123456789abcdef, PerPort: true}).For(0x0002c90300000011); got != 0xf746d25c029cc1f8 {
		t.Errorf("the key is %#x", got)
	}
}
