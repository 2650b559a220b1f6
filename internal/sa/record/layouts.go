package record

import "slices"

// The layout of each record. Widths are in bits.
var (
	NodeLayout = layout(112,
		plain(16), reserved(16), // LID
		plain(8, 8, 8, 8),        // base and class versions, node type, ports
		plain(64, 64, 64),        // system, node and port GUIDs
		plain(16, 16, 32, 8, 24), // partition capacity, device, revision, local port, vendor
		special(512, text))

	PortInfoLayout = layout(72,
		plain(16, 8), reserved(8), // LID, port, options
		plain(64, 64, 16, 16), // M_Key, prefix, LID, SM LID
		special(32, capabilities),
		plain(16, 16, 8, 8, 8, 8),       // diagnostic code, M_Key lease, local port, three widths
		plain(4, 4, 4, 4),               // speeds supported, three states
		plain(2), reserved(3), plain(3), // M_Key protection, LMC
		plain(4, 4, 4, 4, 4, 4),         // active and enabled speeds, MTU, SM SL, VL capacity, init type
		plain(8, 8, 8, 4, 4, 3, 5),      // VL arbitration, init type reply, MTU capacity, stall count, HOQ life
		plain(4, 1, 1, 1, 1),            // operational VLs, enforcement, raw filters
		plain(16, 16, 16, 8),            // violations, GUID capacity
		plain(1), reserved(2), plain(5), // ClientReregister, subnet timeout
		reserved(3), plain(5, 4, 4, 16), // response time, error thresholds, credit hint
		reserved(8), plain(24), // round-trip latency
		special(16, capabilities),
		plain(4, 4), reserved(3), plain(5)) // extended speeds

	SwitchInfoLayout = layout(24,
		plain(16), reserved(16), // LID
		plain(16, 16, 16, 16),                         // three table capacities, LinearFDBTop
		plain(8, 8, 8, 5, 1, 2),                       // default ports, lifetime, PortStateChange, optimized SL-to-VL
		plain(16, 16),                                 // LIDs per port, enforcement capacity
		plain(1, 1, 1, 1, 1), reserved(11), plain(16)) // capability flags, MulticastFDBTop

	// From LID and port, to port and LID.
	LinkLayout = layout(8, plain(16, 8, 8, 16))
	// LID, block, entries.
	LFTLayout = layout(72, plain(16, 16), reserved(32), plain(512))
	// LID, position, block, entries.
	MFTLayout = layout(72, plain(16, 4), reserved(3), plain(9), reserved(32), plain(512))
	// LID, block, port, entries.
	PKeyTableLayout = layout(72, plain(16, 16, 8), reserved(24), plain(512))
	// LID, input and output ports, table.
	SLToVLLayout = layout(16, plain(16, 8, 8), reserved(32), plain(64))
	// LID, port, block, entries.
	VLArbitrationLayout = layout(72, plain(16, 8, 8), reserved(32), plain(512))
	// LID, block, eight GUIDs.
	GUIDInfoLayout = layout(72, plain(16, 8), reserved(8), reserved(32), repeat(8, 64))
	// LID, GUID, SM_Key, activity, priority, state.
	SMInfoLayout = layout(32, plain(16), reserved(16), plain(64, 64, 32, 4, 4))

	PathLayout = layout(len(Path{}),
		plain(8, 56, 128, 128, 16, 16),         // service, GIDs, LIDs
		plain(1), reserved(3), plain(20, 8, 8), // raw traffic, flow label, hop limit, traffic class
		plain(1, 7), special(16, partitionKey), plain(12, 4), // reversible, count, P_Key, QoS class, SL
		selected(MTUs), selected(Rates), selected(Lifetimes), plain(8))

	MemberLayout = layout(len(Member{}),
		plain(128, 128, 32, 16), selected(MTUs), // MGID, port GID, Q_Key, MLID
		plain(8), special(16, partitionKey), selected(Rates), selected(Lifetimes), // traffic class
		plain(4, 20, 8, 4, 4, 1)) // SL, flow label, hop limit, scope, join state, proxy

	ServiceLayout = layout(len(Service{}),
		plain(64, 128, 16), reserved(16), plain(32, 128), // ID, GID, P_Key, lease, key
		special(512, text), repeat(16, 8), repeat(8, 16), repeat(4, 32), repeat(2, 64))

	SubscriptionLayout = layout(len(Subscription{}),
		plain(128, 16), reserved(48), // subscriber, its number
		plain(128, 16, 16), reserved(16), // GID or LID range
		plain(8, 8, 16, 16, 24),                       // generic, subscribe, type, trap, QP
		reserved(3), plain(5), reserved(8), plain(24)) // response time, producer
)

func layout(size int, fields ...[]field) *Layout { return &Layout{size, slices.Concat(fields...)} }

func plain(widths ...int) (fields []field) {
	for _, bits := range widths {
		fields = append(fields, field{bits: bits})
	}
	return fields
}

func repeat(count, bits int) []field   { return slices.Repeat(plain(bits), count) }
func special(bits int, r rule) []field { return []field{{bits: bits, rule: r}} }
func reserved(bits int) []field        { return special(bits, ignored) }
func selected(s *Scale) []field        { return []field{{2, selector, s}, {bits: 6}} }
