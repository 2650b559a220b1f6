// Package sim is an InfiniBand fabric in memory. It answers real MADs as strictly as hardware does,
// and suffers faults on request.
//
// A Fabric starts cold: no port has a LID, links are in Init and forwarding tables hold rubbish.
// It keeps no goroutine and takes its time from package time, so it works under testing/synctest.
// Its methods may be called from any goroutine, and from its own hooks. They name nodes and ports
// by their place in the topology given to New, and panic if there is no such place.
//
// # What it demands of a subnet manager
//
//   - A directed route must leave by the opened port, and only switches forward it. It may begin with a
//     LID-routed part, but not end with one.
//   - LID routing follows the LFTs up to LinearFDBTop. SMPs and traps pass from Init; other packets need Active links.
//   - A port goes through Init, Armed and Active in that order. Activation fails while the peer is in Init, and so
//     does repeating a step.
//   - A Set of PortInfo with any illegal value changes nothing: physical state LinkUp, a multicast or unaligned LID,
//     or an MTU, VL count, width or speed that the port lacks.
//   - A base port 0 refuses state changes and LMC. An enhanced one must be armed and activated.
//   - Enabled widths and speeds apply when the link next trains. Switches withhold extended speeds without modifier
//     bit 31, except under weft sim, because OpenSM and the diagnostics read without it.
//   - M_Keys have protection levels 0 to 3, the lease, the violation counter and trap 256.
//   - Blocks past a table's capacity are refused.
//   - P_Key tables and enforcement, SL-to-VL tables, operational VLs, MFTs and MulticastFDBTop decide who receives a packet.
//   - Traps 128, 144 and 256 repeat every second until repressed with the right transaction ID and M_Key.
//   - A port that is fast enough supports FDR10, and trains to it unless ExtendedPortInfo has disabled it.
//   - A Set of congestion settings changes only the fields that its control map selects. An adapter holds 128 delays.
//     Those settings and VL arbitration tables are stored, but not used.
//   - PortCounters saturate. They and PortCountersExtended are reset separately.
package sim
