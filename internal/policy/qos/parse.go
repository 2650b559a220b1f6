package qos

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// maxCriteria bounds the work of one path query: the rules, and the groups that they name.
const maxCriteria = 20_000

// A parser gives a file's blocks their meaning. Names are kept in lower case, which is how they match.
type parser struct {
	*Policy
	groupsByName    map[string]*group
	levelsByName    map[string]*Level
	keysByPartition map[string]uint16
	criteria        int
	warnings        textfile.Warnings
}

func (p *Policy) parse(lines []textfile.Line, partitions *partition.Policy) (warnings []string, err error) {
	root, err := readBlocks(lines)
	if err != nil {
		return nil, err
	}
	ps := &parser{Policy: p, groupsByName: map[string]*group{}, levelsByName: map[string]*Level{}, keysByPartition: map[string]uint16{}}
	for _, each := range slices.Backward(partitions.Partitions) {
		ps.keysByPartition[each.Name] = each.PKey
	}
	// Sections may come in any order, but rules refer to groups and levels, and precede qos-ulps.
	for _, step := range []struct {
		section string
		read    func(*block) error
	}{{"port-groups", ps.readGroup}, {"qos-setup", ps.readSetup}, {"qos-levels", ps.readLevel}, {"qos-match-rules", ps.readRule}} {
		for _, section := range root.blocks {
			if section.keyword != step.section {
				continue
			}
			for _, b := range section.blocks {
				if err := step.read(b); err != nil {
					return nil, err
				}
			}
		}
	}
	for _, section := range root.blocks {
		if err := section.each(ps.readULP); err != nil {
			return nil, err
		}
	}
	if named := ps.levelsByName["default"]; named != nil {
		if p.fallback != nil && p.fallback.SL != named.SL {
			ps.warnings.Add(p.fallback.At, "this default has no effect, since line %d defines the level DEFAULT", named.At.Line)
		}
		p.fallback = named
	}
	if p.fallback == nil {
		return nil, lines[0].Errorf(`there is no default; define a qos-level named DEFAULT, or put "default : 0" in qos-ulps`)
	}
	return ps.warnings, nil
}

// each reads a block's fields, and puts a field's position before its error.
func (b *block) each(read func(field) error) error {
	for _, f := range b.fields {
		if err := read(f); err != nil {
			return f.at.Errorf("%w", err)
		}
	}
	return nil
}

// define enters something under the name that its block gives.
func define[T any](b *block, byName map[string]*T, v *T) (string, error) {
	name, err := b.require("name")
	if err != nil {
		return "", err
	}
	key := strings.ToLower(name.value)
	if byName[key] != nil {
		return "", name.at.Errorf("a second %s is named %s", b.keyword, textfile.Quote(name.value))
	}
	byName[key] = v
	return name.value, nil
}

func lookUp[T any](what, name string, byName map[string]*T) (*T, error) {
	if v := byName[strings.ToLower(name)]; v != nil {
		return v, nil
	}
	return nil, fmt.Errorf("no %s is named %s%s", what, textfile.Quote(name), textfile.Suggest(name, slices.Sorted(maps.Keys(byName))...))
}

func (ps *parser) readSetup(b *block) error {
	ps.warnings.Add(b.at, "%s has no effect, as in OpenSM; the qos_* options set these tables", b.keyword)
	return nil
}

func (ps *parser) readGroup(b *block) error {
	g := &group{names: map[portName]bool{}}
	if _, err := define(b, ps.groupsByName, g); err != nil {
		return err
	}
	err := b.each(func(f field) error {
		switch f.name {
		case "name", "use":
			return nil
		case "port-guid":
			return ps.addGUIDs(g, f.at, f.value)
		case "pkey":
			return g.pkeys.addPKeys(f.value)
		}
		for _, item := range items(f.value) {
			if err := ps.addToGroup(g, f, item); err != nil {
				return err
			}
		}
		return nil
	})
	g.guids, g.pkeys = g.guids.merged(), g.pkeys.merged()
	return err
}

func (ps *parser) addGUIDs(g *group, at textfile.Position, list string) error {
	before := len(g.guids)
	err := g.guids.add(list, math.MaxUint64)
	for _, s := range g.guids[before:] {
		ps.References = append(ps.References, Reference{At: at, First: s.first, Last: s.last})
	}
	return err
}

func (ps *parser) addToGroup(g *group, f field, item string) error {
	switch f.name {
	case "partition":
		if key, ok := ps.keysByPartition[item]; ok {
			g.pkeys = append(g.pkeys, span{uint64(key), uint64(key)})
		} else {
			ps.warnings.Add(f.at, "no partition is named %s, so it adds no ports", textfile.Quote(item))
		}
	case "port-name":
		slash := strings.LastIndexByte(item, '/')
		number, marked := strings.CutPrefix(strings.ToUpper(item[slash+1:]), "P")
		port, err := textfile.Number(number, 0, 254)
		if slash < 0 || !marked || err != nil {
			return fmt.Errorf("%s is not a port name, such as \"node1 HCA-1/P1\"", textfile.Quote(item))
		}
		g.names[portName{item[:slash], uint8(port)}] = true
		ps.References = append(ps.References, Reference{At: f.at, PortName: fmt.Sprintf("%s/P%d", item[:slash], port)})
	default:
		return g.addNodeType(item)
	}
	return nil
}

func (g *group) addNodeType(word string) error {
	switch strings.ToUpper(word) {
	case "CA":
		g.types[mad.Adapter] = true
	case "SWITCH":
		g.types[mad.Switch] = true
	case "ROUTER":
		g.types[mad.Router] = true
	case "ALL":
		g.types[mad.Adapter], g.types[mad.Switch], g.types[mad.Router] = true, true, true
	case "SELF":
		g.self = true
	default:
		return textfile.Unknown("node type", word, "CA", "SWITCH", "ROUTER", "ALL", "SELF")
	}
	return nil
}

func (f field) readByte(into *uint8, low, high uint64) error {
	n, err := textfile.Number(f.value, low, high)
	if err != nil {
		return fmt.Errorf("%s %w", f.name, err)
	}
	*into = uint8(n)
	return nil
}

func (ps *parser) readLevel(b *block) (err error) {
	l := &Level{At: b.at}
	if l.Name, err = define(b, ps.levelsByName, l); err != nil {
		return err
	}
	if _, err := b.require("sl"); err != nil {
		return err
	}
	err = b.each(func(f field) error {
		switch f.name {
		case "sl":
			return f.readByte(&l.SL, 0, 15)
		case "mtu-limit":
			return f.readByte(&l.MTULimit, 1, 5)
		case "rate-limit":
			return f.readByte(&l.RateLimit, 2, 25)
		case "packet-life":
			l.HasPacketLife = true
			return f.readByte(&l.PacketLife, 0, 63)
		case "pkey":
			return l.pkeys.addPKeys(f.value)
		case "path-bits":
			ps.warnings.Add(f.at, "path-bits has no effect, as in OpenSM")
			return new(ranges).add(f.value, 127)
		}
		return nil
	})
	l.pkeys = l.pkeys.merged()
	ps.Levels = append(ps.Levels, l)
	return err
}

func (ps *parser) readRule(b *block) error {
	if _, err := b.require("qos-level-name"); err != nil {
		return err
	}
	r := new(rule)
	err := b.each(func(f field) (err error) {
		switch f.name {
		case "qos-level-name":
			r.level, err = lookUp("qos-level", unquote(f.value), ps.levelsByName)
		case "qos-class":
			err = r.classes.add(f.value, 0xfff)
		case "service-id":
			err = r.serviceIDs.add(f.value, math.MaxUint64)
		case "pkey":
			err = r.pkeys.addPKeys(f.value)
		case "source":
			err = ps.addGroups(&r.sources, f.value)
		case "destination":
			err = ps.addGroups(&r.destinations, f.value)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := ps.addRule(r); err != nil {
		return b.at.Errorf("%w", err)
	}
	return nil
}

func (ps *parser) addGroups(groups *[]*group, names string) error {
	for _, name := range items(names) {
		g, err := lookUp("port-group", name, ps.groupsByName)
		if err != nil {
			return err
		}
		*groups = append(*groups, g)
	}
	return nil
}

func (ps *parser) addRule(r *rule) error {
	r.serviceIDs, r.classes, r.pkeys = r.serviceIDs.merged(), r.classes.merged(), r.pkeys.merged()
	ps.rules = append(ps.rules, r)
	ps.criteria += 1 + len(r.sources) + len(r.destinations)
	if ps.criteria > maxCriteria {
		return fmt.Errorf("more than %d rules and references to groups", maxCriteria)
	}
	return nil
}
