package inspect

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/plain"
	"github.com/weft-sm/weft/internal/text/textfile"
)

const (
	maxMatches = 50
	// maxQuery is four times the longest description, which is what its escapes can take.
	maxQuery = 4 * mad.DataSize
)

var (
	withPort = regexp.MustCompile(`^(.+?)(?::(\d{1,3})|\[(\d{1,3})\])$`)
	// The kernel prints GUIDs in four groups, and ibnetdiscover as names such as S-0002c9030000abcd.
	guidText = regexp.MustCompile(`^(?i)(?:0x([0-9a-f]{1,16})|(?:[SHR]-)?([0-9a-f]{16})|((?:[0-9a-f]{4}:){3}[0-9a-f]{4}))$`)
)

// ParseGUID reads a GUID in any of the forms in which tools print them.
func ParseGUID(text string) (uint64, bool) {
	m := guidText.FindStringSubmatch(text)
	if m == nil {
		return 0, false
	}
	guid, err := strconv.ParseUint(m[1]+m[2]+strings.ReplaceAll(m[3], ":", ""), 16, 64)
	return guid, err == nil
}

// SplitPort takes the port off NODE:PORT or NODE[PORT]. It is 0 where there is none.
func SplitPort(text string) (node string, port uint8) {
	if m := withPort.FindStringSubmatch(text); m != nil {
		if n, err := strconv.ParseUint(m[2]+m[3], 10, 8); err == nil {
			return m[1], uint8(n)
		}
	}
	return text, 0
}

// Find resolves a GUID, a LID, a name or a name's first word, with or without a port after it.
// The End has port 0 unless the text implies a port.
func (f *Fabric) Find(text string) (subnet.End, error) {
	if text = strings.TrimSpace(text); text == "" || len(text) > maxQuery {
		return subnet.End{}, exit.BadInput(fmt.Errorf("name a node by a description, GUID or LID of at most %d bytes", maxQuery))
	}
	// Nothing that is meant for a guest may be done to its host.
	if m, ok := f.guest(text); ok {
		return subnet.End{}, exit.BadInput(fmt.Errorf("%s is virtual port %d of %v; name the physical port", text, m.Index, f.PortAt(m.End)))
	}
	found, port := f.candidates(text), uint8(0)
	// No description may stand for a port of a GUID.
	if node, _ := SplitPort(text); len(found) == 0 || guidText.MatchString(node) && !guidText.MatchString(text) {
		text, port = SplitPort(text)
		found = f.candidates(text)
	}
	if len(found) != 1 {
		return subnet.End{}, exit.BadInput(f.notOne(text, found))
	}
	e := found[0]
	if ports := len(f.Nodes[e.Node].Ports) - 1; int(port) > ports {
		return e, exit.BadInput(fmt.Errorf("%s has no port %d, only %d", f.Node(e.Node), port, ports))
	}
	e.Port = cmp.Or(port, e.Port)
	return e, nil
}

// asLID reads a LID in decimal or after 0x. It returns 0, which no port has, for other text.
func asLID(text string) uint16 {
	lid, _ := textfile.Number(strings.TrimSpace(text), 1, mad.MaxUnicastLID)
	return uint16(lid)
}

// byNumber takes text as a GUID or a LID.
func (f *Fabric) byNumber(text string) (subnet.End, bool) {
	if guid, ok := ParseGUID(text); ok {
		if e, ok := f.ByGUID(guid); ok {
			return e, true
		}
		if i, ok := f.index(guid); ok {
			return subnet.End{Node: i}, true
		}
	}
	return f.ByLID(asLID(text))
}

// candidates returns the nodes that fit text best. Numbers come first, and the operator's names
// next, so that a host cannot pass for another by the description it gives itself.
func (f *Fabric) candidates(text string) []subnet.End {
	if e, ok := f.byNumber(text); ok {
		return []subnet.End{e}
	}
	_, isGUID := ParseGUID(text)
	if _, isGuest := f.guest(text); isGUID || isGuest {
		return nil
	}
	var ranks [4][]subnet.End
	for i, n := range f.All() {
		name, rank := f.Node(i).Name, -1
		_, mapped := f.Names[n.Info.GUID()]
		switch {
		case name == text && mapped:
			rank = 0
		case name == text || n.Description == text:
			rank = 1
		case strings.EqualFold(name, text):
			rank = 2
		case isShortFor(text, name):
			rank = 3
		}
		if rank >= 0 {
			ranks[rank] = append(ranks[rank], subnet.End{Node: i})
		}
	}
	for _, found := range ranks {
		if found != nil {
			return found
		}
	}
	return nil
}

// shortName is a name's first word, or the NAME in a managed switch's MF0;NAME:MODEL/U1.
func shortName(name string) string {
	if rest, managed := strings.CutPrefix(name, "MF0;"); managed {
		name, _, _ = strings.Cut(rest, ":")
	}
	name, _, _ = strings.Cut(name, " ")
	return name
}

// slashedName is a whole name that needs no quotes: gpu1/mlx5_0 for "gpu1 mlx5_0", and NAME/L01/U1 for a director's MF0;NAME:MODEL/L01/U1.
func slashedName(name string) string {
	if _, slot, found := strings.Cut(name, "/"); found && strings.HasPrefix(name, "MF0;") {
		return shortName(name) + "/" + slot
	}
	return strings.Join(strings.Fields(name), "/")
}

func isShortFor(text, name string) bool {
	return strings.EqualFold(shortName(name), text) || strings.Contains(text, "/") && strings.EqualFold(slashedName(name), text)
}

func (f *Fabric) notOne(text string, found []subnet.End) error {
	var names []string
	if gone := f.goneMatches(func(n api.Node) bool { return isNamed(n, text) }); len(found) == 0 && len(gone) > 0 {
		return fmt.Errorf("%v is not in the fabric; it was at %v until %s", gone[0].Node, gone[0].LastAt, gone[0].MissingSince.Format(time.RFC3339))
	}
	if len(found) > 0 {
		for _, e := range found[:min(len(found), 4)] {
			names = append(names, f.Node(e.Node).String())
		}
		return fmt.Errorf("%q fits %d nodes, such as %s; give a full name, a GUID or a LID", text, len(found), strings.Join(names, ", "))
	}
	for i := range f.All() {
		names = append(names, f.Node(i).Name)
	}
	return fmt.Errorf("no node has the name, GUID or LID %q%s", text, textfile.Suggest(text, names...))
}

// endPort chooses the port that holds the address of what Find returned.
func (f *Fabric) endPort(e subnet.End) subnet.End {
	if n := f.Nodes[e.Node]; e.Port == 0 && !n.IsSwitch() {
		e.Port = uint8(max(slices.IndexFunc(n.Ports, func(p subnet.Port) bool { return p.LID != 0 }), min(1, len(n.Ports)-1)))
	}
	return f.EndPort(e)
}

func (f *Fabric) match(e subnet.End) api.Match {
	e = f.endPort(e)
	return api.Match{
		Node: f.Node(e.Node), Type: typeNames[f.Nodes[e.Node].Info.Type()], LID: f.Port(e).LID,
		Switch: f.guid(f.Owner(e)),
	}
}

func (f *Fabric) matchMember(m subnet.Member) api.Match {
	match := f.match(m.End)
	if m.Index != 0 {
		match.VPort, match.LID = f.memberAt(m).VPort, f.AsPort(m).LID
	}
	return match
}

// Search lists some of the nodes whose names contain text, also of those that have gone, after the one whose GUID or LID it is.
func (f *Fabric) Search(text string) []api.Match {
	text = strings.ToLower(strings.TrimSpace(text))
	var matches []api.Match
	exact, numbered := f.guest(text)
	if !numbered {
		exact.End, numbered = f.byNumber(text)
	}
	for i := range f.All() {
		if (!numbered || exact.Node != i) && strings.Contains(strings.ToLower(f.Node(i).Name), text) {
			matches = append(matches, f.match(subnet.End{Node: i}))
		}
	}
	matches = append(matches, f.goneMatches(func(n api.Node) bool { return isNamed(n, text) || strings.Contains(strings.ToLower(n.Name), text) })...)
	slices.SortFunc(matches, func(a, b api.Match) int { return a.Compare(b.Node) })
	if numbered {
		matches = slices.Insert(matches, 0, f.matchMember(exact))
	}
	return matches[:min(len(matches), maxMatches)]
}

// PortGUIDs lists the end ports of the nodes whose name or description matches any of the patterns.
func (f *Fabric) PortGUIDs(patterns []string) ([]api.GUID, error) {
	if len(patterns) == 0 || len(strings.Join(patterns, "")) > 4*maxQuery {
		return nil, exit.BadInput(fmt.Errorf("give regular expressions of at most %d bytes in all", 4*maxQuery))
	}
	var wanted []*regexp.Regexp
	for _, pattern := range patterns {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return nil, exit.BadInput(err)
		}
		wanted = append(wanted, re)
	}
	var guids []api.GUID
	for e, p := range f.EndPorts() {
		name, description := f.Node(e.Node).Name, plain.Text(f.Nodes[e.Node].Description)
		if slices.ContainsFunc(wanted, func(re *regexp.Regexp) bool { return re.MatchString(name) || re.MatchString(description) }) {
			guids = append(guids, api.GUID(p.GUID))
		}
	}
	slices.SortFunc(guids, openSMOrder)
	return guids, nil
}
