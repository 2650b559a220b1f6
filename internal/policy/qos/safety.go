package qos

import (
	"fmt"
	"slices"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/text/textfile"
)

const (
	// engineVLs is the most that an engine takes when no option limits it.
	engineVLs = 8
	// torusQoSBit is the bit of the SL that torus-2QoS leaves to the operator.
	torusQoSBit = 8
)

// A claim is what the routing engines may need of SLs and VLs in order to avoid credit loops.
type claim struct {
	by  string
	vls int
	// freeBits of the SL remain the operator's.
	freeBits uint8
}

func claimOf(c *config.Config) claim {
	engines := c.Engines()
	most := claim{vls: 1, freeBits: 0x0f}
	if !slices.Contains(engines, "no_fallback") {
		engines = append(engines, "auto")
	}
	for _, engine := range engines {
		next := claim{by: engine, vls: engineVLs}
		switch engine {
		case "auto":
			next = claim{by: fmt.Sprintf("routing_vls %d", c.RoutingVLs), vls: c.RoutingVLs}
		case "nue":
			if c.NueMaxNumVLs != 0 {
				next.vls = c.NueMaxNumVLs
			}
		case "torus-2QoS":
			next.freeBits = torusQoSBit
		case "dfsssp", "lash":
		default:
			continue
		}
		if next.vls > 1 {
			most = claim{by: next.by, vls: max(most.vls, next.vls), freeBits: most.freeBits & next.freeBits}
		}
	}
	return most
}

// FreeSLBits returns the bits of an SL that the routing engines leave to the operator:
// all four, unless they choose SLs.
func (p *Policy) FreeSLBits() uint8 { return p.freeSLBits }

// checkLanes refuses the settings that would undo an engine's freedom from credit loops.
func (p *Policy) checkLanes(need claim, c *config.Config, partitions *partition.Policy) error {
	if need.vls == 1 {
		return nil
	}
	for _, g := range partitions.Groups {
		if err := need.checkSL(g.SL, g.At); err != nil {
			return err
		}
	}
	if !p.enabled {
		return nil
	}
	for _, each := range partitions.Partitions {
		if err := need.checkSL(each.SL, each.At); err != nil {
			return err
		}
	}
	for _, r := range append(slices.Clip(p.rules), &rule{level: p.fallback}) {
		if r.level == nil {
			continue
		}
		if err := need.checkSL(r.level.SL, r.level.At); err != nil {
			return err
		}
	}
	for k := range kinds {
		if suffix, cause := need.conflict(&p.ports[k], k); cause != "" {
			return fmt.Errorf("%s: %s, but %s needs SLs and VLs 0 to %d to avoid credit loops; remove the option",
				origin(c, k, suffix), cause, need.by, need.vls-1)
		}
	}
	return nil
}

// origin names the option that gave a kind of port one of its settings.
func origin(c *config.Config, k kind, suffix string) string {
	if own := optionPrefixes[k] + suffix; c.Changed(own) {
		return c.Where(own)
	}
	return c.Where("qos_" + suffix)
}

// yieldTo adapts the settings that checkLanes has let pass to the engines.
func (p *Policy) yieldTo(need claim, c *config.Config) (warnings []string) {
	p.freeSLBits = need.freeBits
	for _, k := range []kind{adapterPort, routerPort} {
		if s := &p.ports[k]; need.freeBits == torusQoSBit && !s.mapped {
			// The two QoS levels are kept apart from the first link on.
			for sl := range s.slToVL {
				s.slToVL[sl] = uint8(sl / torusQoSBit)
			}
		}
	}
	if need.vls > 1 && p.ports[switchPort].mapped {
		return []string{fmt.Sprintf("%s: switch ports get the tables of %s instead, whenever it uses VLs", origin(c, switchPort, "sl2vl"), need.by)}
	}
	return nil
}

func (need claim) checkSL(sl uint8, at textfile.Position) error {
	if sl&^need.freeBits == 0 {
		return nil
	}
	allowed := "0"
	if need.freeBits != 0 {
		allowed = fmt.Sprintf("0 or %d", need.freeBits)
	}
	return at.Errorf("SL %d would undo the safety of %s, which chooses SLs to avoid credit loops; write %s", sl, need.by, allowed)
}

// conflict names the option, without its prefix, that stands in an engine's way on some ports.
func (need claim) conflict(s *portSettings, k kind) (suffix, cause string) {
	for lane := range uint8(need.vls) {
		served := func(w config.Weight) bool { return w.VL == lane && w.Weight > 0 }
		switch vl := s.slToVL[lane]; {
		case vl == dropVL:
			return "sl2vl", fmt.Sprintf("SL %d is dropped", lane)
		case k != switchPort:
			// No credit loop passes through an end port.
		case vl != lane:
			return "sl2vl", fmt.Sprintf("SL %d goes to VL %d", lane, vl)
		case int(lane) < s.maxVLs && !slices.ContainsFunc(s.high, served) && !slices.ContainsFunc(s.low, served):
			if lane == 0 {
				return "vlarb_high", "VL 0 has no weight"
			}
			return "vlarb_low", fmt.Sprintf("VL %d has no weight", lane)
		}
	}
	return "", ""
}
