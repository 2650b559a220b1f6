package routing

// Options says how to route. The zero value chooses the engine from the fabric and uses every core.
// A Router keeps the slices and maps, which must not change afterwards.
type Options struct {
	// Engines is tried in order until one accepts the fabric. After the last comes "auto",
	// unless the list holds "no_fallback".
	Engines []string
	// Workers limits the goroutines that work at one time. 0 means GOMAXPROCS.
	Workers int

	// RootGUIDs names the top switches for updn and ftree. An adapter's GUID stands for its switch.
	RootGUIDs []uint64
	// ComputeGUIDs, if not empty, names the only ports that ftree treats as compute nodes.
	ComputeGUIDs []uint64
	// IOGUIDs names ports that are not compute nodes, and may be on any level of a tree.
	IOGUIDs []uint64
	// MaxReverseHops, if not 0, is how far a route between I/O nodes may go the wrong way without a warning.
	MaxReverseHops int
	// ConnectRoots makes updn and dnup route between all switches.
	ConnectRoots bool
	// SwitchIDs replaces the GUIDs by which updn orders the switches of one rank.
	SwitchIDs map[uint64]uint64

	// RoutingOrder names the ports that are routed first, in this order.
	RoutingOrder []uint64
	// HopWeights gives the cables that leave some ports a length other than 1.
	HopWeights map[SwitchPort]uint8
	// IgnoredPorts lists ports whose routes minhop, updn and dnup do not count when they balance.
	IgnoredPorts []SwitchPort
	// PortOrder gives, by switch GUID, the ports that win ties, in order. The rest follow by number.
	PortOrder map[uint64][]uint8
	// PortShifting makes the upper switches start each round over their ports at a different one.
	PortShifting bool
	// ScatterPorts, if not 0, seeds a random choice among ports that tie.
	ScatterPorts uint32
	// BalanceSwitchLIDs counts the LIDs of switches like those of hosts.
	BalanceSwitchLIDs bool

	// Lanes holds the options of the engines for fabrics that are not trees.
	Lanes LaneOptions
}

// A SwitchPort names a port by its switch's node GUID and its number.
type SwitchPort struct {
	GUID uint64
	Port uint8
}
