package messages

import "github.com/weft-sm/weft/internal/sm/multicast"

// Regroup tells the multicast actor that the members or the routes have changed.
type Regroup struct{}

// WriteMulticast asks a switch's actor to bring its multicast table up to date.
// It is answered with MulticastWritten, and may be repeated.
type WriteMulticast struct{ Want *multicast.Want }

// MulticastWritten says whether the switch has confirmed all that was wanted.
type MulticastWritten struct {
	Switch int32
	// Want is the order's, by which a late reply is known.
	Want *multicast.Want
	Err  error
}
