package partition

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// A definition is one "HEADER : MEMBERS ;" of a file.
type definition struct {
	at           textfile.Position
	name         string
	key          uint16
	ipoib, first bool
	membership   membership
	members      []member
	groups       []groupLine
	// flags are what the groups inherit.
	flags groupLine
	// unfinished means that the file ends before the ";".
	unfinished bool
}

// A keyword is a set of ports: one bit for each type of node, and one for the manager's port.
type keyword uint8

const (
	managerPort  keyword = 1
	adapters     keyword = 1 << mad.Adapter
	switches     keyword = 1 << mad.Switch
	routers      keyword = 1 << mad.Router
	virtualPorts keyword = 1 << Virtual
	allPorts             = adapters | switches | routers | virtualPorts
)

// A member is a port GUID or a keyword.
type member struct {
	guid       uint64
	keyword    keyword
	membership membership
	line       int32
}

// A groupLine is a group as it is written. It stands for one Group in each of its scopes.
type groupLine struct {
	Group
	scopes uint16
}

const (
	defaultMTU  = 4
	defaultRate = 3
	maxRate     = 25
)

var (
	groupFlagNames  = []string{"mtu", "rate", "sl", "scope", "Q_Key", "TClass", "FlowLabel"}
	headerFlagNames = append([]string{"ipoib", "indx0", "defmember"}, groupFlagNames...)
	keywords        = map[string]keyword{
		"ALL": allPorts, "ALL_CAS": adapters, "ALL_SWITCHES": switches, "ALL_ROUTERS": routers, "SELF": managerPort, "NONE": 0, "ALL_VCAS": virtualPorts,
	}
	memberships  = map[string]membership{"full": full, "limited": limited, "both": both}
	keywordNames = slices.Sorted(maps.Keys(keywords))
)

// parse returns a file's definitions.
func parse(lines []textfile.Line) (definitions []*definition, err error) {
	var open *definition
	entries := 0
	for _, line := range lines {
		for rest, ends := line.Text, true; ends; {
			var piece string
			piece, rest, ends = strings.Cut(rest, ";")
			if strings.TrimSpace(piece) != "" {
				entries += 1 + strings.Count(strings.TrimRight(piece, ", \t"), ",")
			}
			if entries > maxEntries {
				return nil, line.Errorf("more than the limit of %d members and flags", maxEntries)
			}
			if open == nil && strings.TrimSpace(piece) != "" {
				if len(definitions) == maxDefinitions {
					return nil, line.Errorf("more than the limit of %d definitions", maxDefinitions)
				}
				open = &definition{at: line.Position, membership: limited, flags: groupLine{Group: Group{MTU: defaultMTU, Rate: defaultRate}}}
				definitions = append(definitions, open)
				piece, err = open.parseHeader(piece)
			}
			if open != nil && err == nil {
				err = open.parseMembers(piece, line.Position)
			}
			if err != nil {
				return nil, line.Errorf("%w", err)
			}
			if ends {
				open = nil
			}
		}
	}
	if open != nil {
		open.unfinished = true
	}
	return definitions, nil
}

func cutPair(item string) (name, value string, hasValue bool) {
	name, value, hasValue = strings.Cut(item, "=")
	return strings.TrimSpace(name), strings.TrimSpace(value), hasValue
}

// expand returns the known word that is equal to word, or the only one that begins with it.
func expand(what, word string, known ...string) (string, error) {
	if slices.Contains(known, word) {
		return word, nil
	}
	var matches []string
	for _, candidate := range known {
		if strings.HasPrefix(candidate, word) {
			matches = append(matches, candidate)
		}
	}
	switch len(matches) {
	case 0:
		return "", textfile.Unknown(what, word, known...)
	case 1:
		return matches[0], nil
	}
	return "", fmt.Errorf("the %s %s could be any of %s", what, textfile.Quote(word), strings.Join(matches, ", "))
}

func startsWithDigit(s string) bool { return s != "" && s[0] >= '0' && s[0] <= '9' }

func (d *definition) parseHeader(text string) (rest string, err error) {
	header, rest, ok := strings.Cut(text, ":")
	if !ok {
		return "", errors.New(`missing ":"; a definition reads NAME=PKEY, FLAGS : MEMBERS ;`)
	}
	// OpenSM's manual has an example with this flag between two colons.
	if flag, members, ok := strings.Cut(rest, ":"); ok && strings.HasPrefix(strings.TrimSpace(flag), "defmember") {
		header, rest = header+","+flag, members
	}
	title, flags, _ := strings.Cut(header, ",")
	if err := d.parseTitle(title); err != nil {
		return "", err
	}
	for item := range strings.SplitSeq(flags, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		if err := d.parseFlag(item); err != nil {
			return "", err
		}
	}
	return rest, nil
}

func (d *definition) parseTitle(title string) error {
	name, key, hasKey := cutPair(title)
	if !hasKey && startsWithDigit(name) {
		name, key, hasKey = "", name, true
	}
	d.name = name
	if !hasKey {
		// Taken for a name, this would get a generated key, perhaps another tenant's.
		if strings.Contains(strings.ToLower(name), "0x") {
			return fmt.Errorf(`missing "=" before the P_Key in %s`, textfile.Quote(name))
		}
		return nil
	}
	n, err := textfile.Number(key, 0, math.MaxUint16)
	if err != nil {
		return fmt.Errorf("P_Key %w", err)
	}
	d.key = uint16(n) &^ Full
	return nil
}

func (d *definition) parseFlag(item string) error {
	word, value, hasValue := cutPair(item)
	name, err := expand("flag", word, headerFlagNames...)
	switch {
	case err != nil:
	case name == "defmember":
		d.membership, err = parseMembership(value)
	case name != "ipoib" && name != "indx0":
		err = d.flags.set(name, value)
	case hasValue:
		err = fmt.Errorf("%s takes no value", name)
	case name == "ipoib":
		d.ipoib = true
	default:
		d.first = true
	}
	return err
}

func (g *groupLine) set(name, value string) (err error) {
	number := func(low, high uint64) (n uint64) {
		if n, err = textfile.Number(value, low, high); err != nil {
			err = fmt.Errorf("%s %w", name, err)
		}
		return n
	}
	switch name {
	case "mtu":
		g.MTU = uint8(number(1, 5))
		if err != nil {
			err = fmt.Errorf("%w; the codes 1 to 5 mean 256, 512, 1024, 2048 and 4096 bytes", err)
		}
	case "rate":
		g.Rate = uint8(number(2, maxRate))
		if err != nil {
			err = fmt.Errorf("%w; it is a code, such as 3 for 10 Gb/s or 16 for 100 Gb/s", err)
		}
	case "sl":
		g.SL = uint8(number(0, 15))
	case "scope":
		g.scopes |= 1 << number(1, 15)
	case "Q_Key":
		g.QKey = uint32(number(0, math.MaxUint32))
	case "TClass":
		g.TClass = uint8(number(0, math.MaxUint8))
	case "FlowLabel":
		g.FlowLabel = uint32(number(0, 1<<20-1))
	}
	return err
}

func parseMembership(word string) (membership, error) {
	name, err := expand("membership", word, "full", "limited", "both")
	return memberships[name], err
}

func (d *definition) parseMembers(text string, at textfile.Position) error {
	for rest, more := text, true; more; {
		var item string
		item, rest, more = strings.Cut(rest, ",")
		name, value, hasValue := cutPair(item)
		switch {
		case name == "" && !hasValue:
			continue
		case name == "mgid":
			return d.parseGroup(value, rest, at)
		}
		if err := d.parseMember(name, value, hasValue, at); err != nil {
			if strings.Contains(text, ":") && !strings.Contains(text, "mgid") {
				return fmt.Errorf(`missing ";" after the definition that begins on line %d, or a stray ":"`, d.at.Line)
			}
			return err
		}
	}
	return nil
}

func (d *definition) parseMember(name, value string, hasValue bool, at textfile.Position) (err error) {
	m := member{membership: d.membership, line: int32(at.Line)}
	if strings.ContainsAny(name, " \t") || strings.Contains(value, "=") {
		return fmt.Errorf(`missing "," between members after %s`, textfile.Quote(strings.Fields(name + " " + value)[0]))
	}
	if startsWithDigit(name) {
		if m.guid, err = textfile.GUID(name); err != nil {
			return fmt.Errorf("port GUID: %w", err)
		}
	} else {
		word, err := expand("member", name, keywordNames...)
		if err != nil {
			return err
		}
		m.keyword = keywords[word]
	}
	if hasValue {
		m.membership, err = parseMembership(value)
	}
	d.members = append(d.members, m)
	return err
}

// parseGroup reads an mgid and its flags, which take up the rest of the line.
func (d *definition) parseGroup(address, flags string, at textfile.Position) error {
	ip, err := netip.ParseAddr(address)
	if err != nil || ip.As16()[0] != 0xff || ip.Zone() != "" {
		return fmt.Errorf("mgid %s is not a multicast GID, such as ff12::1", textfile.Quote(address))
	}
	g := d.flags
	g.MGID, g.At = ip.As16(), at
	g.TClass = 0 // the one flag that OpenSM's groups do not inherit
	for item := range strings.SplitSeq(flags, ",") {
		word, value, hasValue := cutPair(item)
		if word == "" && !hasValue {
			continue
		}
		name, err := expand("group flag", word, groupFlagNames...)
		if err == nil {
			err = g.set(name, value)
		}
		if err != nil {
			return err
		}
	}
	d.groups = append(d.groups, g)
	return nil
}
