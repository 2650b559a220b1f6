package partition

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/text/textfile"
)

const (
	// maxDefinitions allows a definition of its own for every port of the largest fabric, 20 times.
	maxDefinitions = 1 << 20
	maxWarnings    = 100
	defaultName    = "Default"
	// OpenRule is the policy where there is no file.
	OpenRule = "Default=0x7fff, ipoib : ALL=full ;"
)

// Load reads the partition file that c names. On a reload, previous is the policy in force,
// whose generated keys are kept.
func Load(c *config.Config, previous *Policy) (p *Policy, warnings []string, err error) {
	lines := []textfile.Line{{Text: OpenRule}}
	if c.PartitionConfigFile != "" {
		if lines, err = textfile.Read(c.PartitionConfigFile); err != nil {
			return nil, nil, err
		}
	}
	return build(lines, c, previous)
}

// A builder turns definitions into a Policy.
type builder struct {
	*Policy
	config     *config.Config
	partitions map[uint16]*Partition
	groupIndex map[[16]byte]int
	rules      int32
	warnings   []string
}

func build(lines []textfile.Line, c *config.Config, previous *Policy) (*Policy, []string, error) {
	definitions, closed, err := parse(lines)
	if err != nil {
		return nil, nil, err
	}
	if len(definitions) == 0 {
		// OpenSM opens the fabric here and its manual closes it; a half-saved file means neither.
		return nil, nil, textfile.Position{File: c.PartitionConfigFile, Line: 1}.Errorf(
			"no partition is defined; to let all ports talk to each other, write %q", OpenRule)
	}
	enforce := c.PartEnforce
	if c.NoPartitionEnforcement {
		enforce = "off"
	}
	b := &builder{
		Policy: &Policy{
			fromFile: c.PartitionConfigFile != "", EnforceOverflow: c.PartEnforceOverflow == "enforce",
			inbound: enforce == "both" || enforce == "in", outbound: enforce == "both" || enforce == "out",
			byGUID: map[uint64][]rule{},
		},
		config: c, partitions: map[uint16]*Partition{}, groupIndex: map[[16]byte]int{},
	}
	if !closed {
		b.warn(lines[len(lines)-1].Position, `the last definition has no ";"; check that the file is whole`)
	}
	implied := &definition{name: defaultName, key: DefaultKey, members: []member{
		{types: keywordTypes["ALL"], membership: limited}, {self: true, membership: full},
	}}
	definitions = slices.Insert(definitions, 0, implied)
	if err := b.generateKeys(definitions, previous); err != nil {
		return nil, nil, err
	}
	for _, d := range definitions {
		if err := b.add(d); err != nil {
			return nil, nil, err
		}
	}
	b.finish()
	return b.Policy, b.warnings, nil
}

func (b *builder) warn(at textfile.Position, format string, args ...any) {
	switch {
	case len(b.warnings) < maxWarnings:
		b.warnings = append(b.warnings, at.Sprintf(format, args...))
	case len(b.warnings) == maxWarnings:
		b.warnings = append(b.warnings, at.Sprintf("further warnings about this file are left out"))
	}
}

func (b *builder) add(d *definition) error {
	if d.flags.sl != 0 && !b.config.QoS {
		b.warn(d.at, "sl=%d has no effect without QoS (-Q)", d.flags.sl)
		for i := range d.groups {
			if inherited := &d.groups[i].flags; inherited.sl == d.flags.sl {
				inherited.sl = 0
			}
		}
		d.flags.sl = 0
	}
	p := b.partitions[d.key]
	switch {
	case p == nil:
		p = &Partition{Name: cmp.Or(d.name, fmt.Sprintf("%04x", d.key)), PKey: d.key, At: d.at}
		b.partitions[d.key] = p
	case d.name != "" && d.name != p.Name && d.key != DefaultKey:
		b.warn(d.at, "%s has the P_Key %#04x of %s on line %d, so the two are one partition",
			textfile.Quote(d.name), d.key, textfile.Quote(p.Name), p.At.Line)
	}
	if p.SL != 0 && d.flags.sl != p.SL {
		b.warn(d.at, "this definition changes the partition's SL from %d to %d", p.SL, d.flags.sl)
	}
	p.SL = d.flags.sl
	if p.SL != 0 || p.At.Line == 0 {
		p.At = d.at
	}
	for _, m := range d.members {
		b.addMember(d, m)
	}
	return b.addGroups(d)
}

func (b *builder) addMember(d *definition, m member) {
	if m.membership == both && !b.config.AllowBothPKeys {
		m.membership = full
	}
	b.rules++
	r := rule{key: d.key, membership: m.membership, first: d.first, sequence: b.rules, line: m.line}
	switch {
	case m.guid != 0:
		b.byGUID[m.guid] = append(b.byGUID[m.guid], r)
	case m.self:
		b.self = append(b.self, r)
	}
	for _, nodeType := range m.types {
		b.byType[nodeType] = append(b.byType[nodeType], r)
	}
}

func (b *builder) finish() {
	for _, key := range slices.Sorted(maps.Keys(b.partitions)) {
		b.Partitions = append(b.Partitions, *b.partitions[key])
	}
	for guid, rules := range b.byGUID {
		b.byGUID[guid] = winners(rules)
	}
	b.self = winners(b.self)
	for nodeType := mad.Adapter; nodeType <= mad.Router; nodeType++ {
		b.byType[nodeType] = winners(b.byType[nodeType])
		b.plain[nodeType] = resolve(b.byType[nodeType], false)
	}
}

// generateKeys gives a key to each definition without one. A reload keeps those in force, so that
// inserting a partition does not hand one tenant's key to another.
func (b *builder) generateKeys(definitions []*definition, previous *Policy) error {
	fresh, generated, err := chooseKeys(definitions, nil)
	keys := fresh
	if err == nil && previous != nil && len(previous.generated) > 0 {
		keys, generated, err = chooseKeys(definitions, previous.generated)
	}
	if err != nil {
		return err
	}
	b.generated = generated
	for i, d := range definitions {
		d.key = keys[i]
		if d.key != fresh[i] {
			b.warn(d.at, "%s has the generated P_Key %#04x, but would get %#04x after a restart; write its key in the file",
				textfile.Quote(d.name), d.key, fresh[i])
		}
	}
	return nil
}

// chooseKeys follows OpenSM: a name that was seen before means the same partition, and otherwise
// the lowest key that no earlier definition has is taken.
func chooseKeys(definitions []*definition, kept map[string]uint16) (keys []uint16, generated map[string]uint16, err error) {
	used, byName, generated := map[uint16]bool{}, map[string]uint16{}, map[string]uint16{}
	reserved := map[uint16]bool{}
	for _, key := range kept {
		reserved[key] = true
	}
	next := uint16(1)
	for _, d := range definitions {
		key := cmp.Or(d.key, byName[d.name])
		if key == 0 {
			if key = kept[d.name]; key == 0 || used[key] {
				for used[next] && next < DefaultKey || reserved[next] {
					next++
				}
				if key = next; key == DefaultKey {
					return nil, nil, d.at.Errorf("no P_Key is left to generate")
				}
			}
			if d.name != "" {
				generated[d.name] = key
			}
		}
		if !used[key] && d.name != "" && byName[d.name] == 0 {
			byName[d.name] = key
		}
		keys, used[key] = append(keys, key), true
	}
	return keys, generated, nil
}
