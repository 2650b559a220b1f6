// Package gone makes errors that match hw.ErrGone and keep their own wording,
// which suits a port that was never there as well as one that left.
package gone

import (
	"fmt"

	"github.com/weft-sm/weft/hw"
)

type failure struct{ error }

func (f failure) Unwrap() []error { return []error{hw.ErrGone, f.error} }

// Errorf formats an error as fmt.Errorf does.
func Errorf(format string, args ...any) error { return failure{fmt.Errorf(format, args...)} }
