package routing

// upkeep is what a plan remembers for later repairs.
type upkeep struct{}

func (upkeep) verdict(Tables) (Verdict, bool) { return Verdict{}, false }
