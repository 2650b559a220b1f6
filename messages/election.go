package messages

import "github.com/weft-sm/weft/internal/subnet"

// Elect asks the election actor who is master of a subnet just discovered. It is answered with Elected.
type Elect struct {
	Generation uint64
	Subnet     *subnet.Subnet
}

// Elected is the verdict. NotMaster is nil for the master, and otherwise says who is.
type Elected struct {
	Generation uint64
	NotMaster  error
}

// Discover tells the sweeper to look at the fabric afresh, because this manager may now be master.
type Discover struct{ Cause string }

// StandBy tells the sweeper to stop at once and forget the fabric, because another manager is master.
type StandBy struct{ Cause string }

// SweepEnded tells the election actor that the master's sweep is over, so that it may hand over.
type SweepEnded struct{ Subnet *subnet.Subnet }

// Resign asks the election actor to hand over, if it can, and then to close Done.
// The sweeper has stopped already.
type Resign struct{ Done chan<- struct{} }
