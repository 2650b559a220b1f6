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
	// KeepOrderUnscattered exempts the ports in RoutingOrder from ScatterPorts.
	KeepOrderUnscattered bool
	// AvoidThrottledLinks doubles the length of a cable that is slower than most others on both its switches.
	AvoidThrottledLinks bool
	// BalanceSwitchLIDs counts the LIDs of switches like those of hosts.
	BalanceSwitchLIDs bool

	// Saved is the input of the file engine.
	Saved SavedRoutes
	// Lanes holds the options of the engines for fabrics that are not trees.
	Lanes LaneOptions
}

// A SwitchPort names a port by its switch's node GUID and its number.
type SwitchPort struct {
	GUID uint64
	Port uint8
}

// An option is one of the Options that only some engines read.
type option int

const (
	rootsOption option = iota
	computeOption
	ioOption
	reverseHopsOption
	connectRootsOption
	idsOption
	routingOrderOption
	weightsOption
	throttledOption
	ignoredOption
	portOrderOption
	shiftingOption
	scatterOption
	switchLIDsOption
	savedOption
	optionCount
)

// use records that the engine at work has taken options into account.
func (j *job) use(options ...option) {
	for _, o := range options {
		j.used[o] = true
	}
}

// warnUnused names, as OpenSM's configuration does, the options that were set and had no effect.
func (j *job) warnUnused(engine string) {
	o := j.options
	for i, given := range [optionCount]struct {
		name string
		set  bool
	}{
		rootsOption:        {"root_guid_file", len(o.RootGUIDs) > 0},
		computeOption:      {"cn_guid_file", len(o.ComputeGUIDs) > 0},
		ioOption:           {"io_guid_file", len(o.IOGUIDs) > 0},
		reverseHopsOption:  {"max_reverse_hops", o.MaxReverseHops > 0},
		connectRootsOption: {"connect_roots", o.ConnectRoots},
		idsOption:          {"ids_guid_file", len(o.SwitchIDs) > 0},
		routingOrderOption: {"guid_routing_order_file", len(o.RoutingOrder) > 0},
		weightsOption:      {"hop_weights_file", len(o.HopWeights) > 0},
		throttledOption:    {"avoid_throttled_links", o.AvoidThrottledLinks},
		ignoredOption:      {"port_prof_ignore_file", len(o.IgnoredPorts) > 0},
		portOrderOption:    {"port_search_ordering_file", len(o.PortOrder) > 0},
		shiftingOption:     {"port_shifting", o.PortShifting},
		scatterOption:      {"scatter_ports", o.ScatterPorts != 0},
		switchLIDsOption:   {"port_profile_switch_nodes", o.BalanceSwitchLIDs},
		savedOption:        {"lfts_file or lid_matrix_dump_file", len(o.Saved.Tables)+len(o.Saved.Hops) > 0},
	} {
		if given.set && !j.used[i] {
			j.warn("%s has no effect on the routes that %s makes for this fabric", given.name, engine)
		}
	}
}
