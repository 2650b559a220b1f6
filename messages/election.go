package messages

import (
	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/subnet"
)

// SMInfo is another manager's Get or Set.
type SMInfo struct{ Packet hw.Packet }

// Elect asks the election actor who is master of a subnet just discovered. It is answered with Elected.
type Elect struct {
	Generation uint64
	Subnet     *subnet.Subnet
}

// Elected is the verdict. NotMaster is nil for the master, and otherwise says who is.
type Elected struct {
	Generation uint64
	NotMaster  error
	// Standby is false for a master that only waits for another to hand over.
	Standby bool
}

// Poll tells the election actor to ask the other managers now.
type Poll struct{}

// Discover tells the sweeper to look at the fabric afresh, because this manager may now be master.
type Discover struct {
	Cause string
	// TakeOver means that it has been handed the fabric before it was a standby.
	TakeOver bool
}

// Resweep tells the sweeper to read every switch's ports again.
type Resweep struct{ Cause string }

// StandBy tells the sweeper to stop at once and forget the fabric, because another manager is master.
type StandBy struct {
	Cause string
	// Standby is as in Elected.
	Standby bool
}
