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
	// These allow each port of the largest fabric five definitions of its own, and 21 mentions.
	maxDefinitions = 1 << 18
	maxEntries     = 1 << 20
	defaultName    = "Default"
	// OpenRule is the policy where there is no file.
	OpenRule = "Default=0x7fff, ipoib : ALL=full ;"
)

// Load reads the partition file that c names. It keeps the generated keys of the policy that came before.
func Load(c *config.Config, earlier History) (p *Policy, warnings []string, err error) {
	lines := []textfile.Line{{Text: OpenRule}}
	if c.PartitionConfigFile != "" {
		if lines, err = textfile.Read(c.PartitionConfigFile); err != nil {
			return nil, nil, err
		}
	}
	return build(lines, c, generating(earlier))
}

// A keyGiver decides the keys of the definitions that have none.
type keyGiver func(*builder, []*definition) error

func generating(earlier History) keyGiver {
	return func(b *builder, definitions []*definition) error {
		return b.generateKeys(definitions, earlier.Generated)
	}
}

// A builder turns definitions into a Policy.
type builder struct {
	*Policy
	config     *config.Config
	partitions map[uint16]*Partition
	groupIndex map[[16]byte]int
	rules      int32
	warnings   textfile.Warnings
}

func build(lines []textfile.Line, c *config.Config, giveKeys keyGiver) (*Policy, []string, error) {
	definitions, err := parse(lines)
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
			fromFile: c.PartitionConfigFile != "", EnforceOverflow: c.PartEnforceOverflow == "enforce", Compact: !c.KeepPKeyIndexes,
			inbound: enforce == "both" || enforce == "in", outbound: enforce == "both" || enforce == "out",
			byGUID: map[uint64][]rule{}, Shared: Shared{Tenants: NoTenants},
		},
		config: c, partitions: map[uint16]*Partition{}, groupIndex: map[[16]byte]int{},
	}
	if err := b.checkEnd(definitions, lines[len(lines)-1]); err != nil {
		return nil, nil, err
	}
	implied := &definition{name: defaultName, key: DefaultKey, members: []member{
		{keyword: allPorts, membership: limited}, {keyword: managerPort, membership: full},
	}}
	definitions = slices.Insert(definitions, 0, implied)
	if err := giveKeys(b, definitions); err != nil {
		return nil, nil, err
	}
	b.recordShape(definitions[1:])
	for _, d := range definitions {
		b.keys = append(b.keys, d.key)
		if err := b.add(d); err != nil {
			return nil, nil, err
		}
	}
	b.finish()
	b.Digest, b.text, b.file = textfile.Digest(lines), textOf(lines), b.Policy
	return b.Policy, b.warnings, nil
}

func (b *builder) add(d *definition) error {
	if d.flags.SL != 0 && !b.config.QoS {
		b.warnings.Add(d.at, "sl=%d has no effect without QoS (-Q)", d.flags.SL)
		for i := range d.groups {
			if inherited := &d.groups[i]; inherited.SL == d.flags.SL {
				inherited.SL = 0
			}
		}
		d.flags.SL = 0
	}
	p := b.partitions[d.key]
	switch {
	case p == nil:
		p = &Partition{Name: cmp.Or(d.name, fmt.Sprintf("%04x", d.key)), PKey: d.key, At: d.at}
		b.partitions[d.key] = p
	case d.name != "" && d.name != p.Name && d.key != DefaultKey:
		b.warnings.Add(d.at, "%s has the P_Key %#04x of %s on line %d, so the two are one partition",
			textfile.Quote(d.name), d.key, textfile.Quote(p.Name), p.At.Line)
	}
	if p.SL != 0 && d.flags.SL != p.SL {
		b.warnings.Add(d.at, "this definition changes the partition's SL from %d to %d", p.SL, d.flags.SL)
	}
	if p.SL = d.flags.SL; !p.IPoIB { // the broadcast group keeps the first flags that it is given
		p.Settings = Settings{d.ipoib, QoS{cmp.Or(d.flags.MTU, defaultMTU), cmp.Or(d.flags.Rate, defaultRate), d.flags.SL}}
	}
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
	case m.keyword == managerPort:
		b.self = append(b.self, r)
	}
	for nodeType := mad.Adapter; nodeType <= Virtual; nodeType++ {
		if m.keyword&(1<<nodeType) != 0 {
			b.byType[nodeType] = append(b.byType[nodeType], r)
		}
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
	for nodeType := mad.Adapter; nodeType <= Virtual; nodeType++ {
		b.byType[nodeType] = winners(b.byType[nodeType])
		b.plain[nodeType] = resolve(b.byType[nodeType], false)
	}
}

// generateKeys gives a key to each definition without one. It keeps those that were in force, so that
// inserting a partition does not hand one tenant's key to another.
func (b *builder) generateKeys(definitions []*definition, kept map[string]uint16) error {
	fresh, generated, err := chooseKeys(definitions, nil)
	keys := fresh
	if err == nil && len(kept) > 0 {
		keys, generated, err = chooseKeys(definitions, kept)
	}
	if err != nil {
		return err
	}
	b.History.Generated = generated
	for i, d := range definitions {
		d.key = keys[i]
		if d.key != fresh[i] {
			b.warnings.Add(d.at, "%s keeps the generated P_Key %#04x, but a manager that first reads this file would choose %#04x; write its key in the file",
				textfile.Quote(d.name), d.key, fresh[i])
		}
	}
	return nil
}

// chooseKeys follows OpenSM: a name that was seen before means the same partition, and otherwise the
// lowest free key is taken. Unlike OpenSM it passes over keys that later definitions give to other names.
func chooseKeys(definitions []*definition, kept map[string]uint16) (keys []uint16, generated map[string]uint16, err error) {
	used, byName, generated := map[uint16]bool{}, map[string]uint16{}, map[string]uint16{}
	owners := map[uint16]string{}
	for name, key := range kept {
		owners[key] = name
	}
	for _, d := range slices.Backward(definitions) {
		owners[d.key] = d.name
	}
	next := uint16(1)
	for _, d := range definitions {
		isFree := func(key uint16) bool {
			owner, owned := owners[key]
			return key != 0 && key < DefaultKey && !used[key] && (!owned || owner == d.name && owner != "")
		}
		key := cmp.Or(d.key, byName[d.name])
		if key == 0 {
			key = kept[d.name]
			for ; !isFree(key); next++ {
				if next == DefaultKey {
					return nil, nil, d.at.Errorf("no P_Key is left to generate")
				}
				key = next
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
