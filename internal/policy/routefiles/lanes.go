package routefiles

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/text/textfile"
	"github.com/weft-sm/weft/routing"
)

func loadLanes(c *config.Config) (options routing.LaneOptions, err error) {
	const allVLs = 15
	options = routing.LaneOptions{VLs: c.RoutingVLs, NueVLs: cmp.Or(c.NueMaxNumVLs, allVLs), LashStartVL: c.LashStartVL}
	if c.TorusConfig == "" || !slices.Contains(c.Engines(), "torus-2QoS") {
		return options, nil
	}
	lines, err := textfile.Read(c.TorusConfig)
	if err == nil {
		options.Torus, err = parseTorus(c.TorusConfig, lines)
	}
	return options, err
}

const (
	axisNames = "xyz"
	maxRadix  = 8192
)

var torusKeywords = []string{
	"torus", "mesh", "xp_link", "xm_link", "yp_link", "ym_link", "zp_link", "zm_link",
	"x_dateline", "y_dateline", "z_dateline", "next_seed", "port_order", "portgroup_max_ports", "max_changes",
}

// A seed is a switch and its neighbours, as far as the file has named them.
type seed struct {
	start  textfile.Position
	centre uint64
	// steps holds the neighbours by their offset from the centre.
	steps    map[[3]int]uint64
	dateline [3]int
}

type torusFile struct {
	routing.Torus
	seed seed
}

// parseTorus reads torus-2QoS.conf. As in OpenSM, words after those that a keyword needs are ignored.
func parseTorus(path string, lines []textfile.Line) (*routing.Torus, error) {
	if len(lines) == 0 {
		return nil, textfile.Position{File: path, Line: 1}.Errorf("the file is empty; it starts with torus or mesh, and three radixes")
	}
	t := torusFile{seed: seed{start: lines[0].Position}}
	for i, line := range lines {
		words := firstWords(line.Text, 4*maxPort)
		keyword := strings.ToLower(words[0])
		var err error
		switch isShape := keyword == "torus" || keyword == "mesh"; {
		case !slices.Contains(torusKeywords, keyword):
			err = textfile.Unknown("keyword", words[0], torusKeywords...)
		case isShape != (i == 0):
			err = errors.New("torus or mesh must be the first keyword, and come only once")
		case keyword == "next_seed":
			if err := t.finishSeed(); err != nil {
				return nil, err
			}
			t.seed = seed{start: line.Position}
		default:
			err = t.take(keyword, words[1:])
		}
		if err != nil {
			return nil, line.Errorf("%w", err)
		}
	}
	if err := t.finishSeed(); err != nil {
		return nil, err
	}
	return &t.Torus, nil
}

func (t *torusFile) take(keyword string, words []string) error {
	axis := strings.IndexByte(axisNames, keyword[0])
	switch {
	case keyword == "torus" || keyword == "mesh":
		return t.takeShape(keyword, words)
	case strings.HasSuffix(keyword, "_link"):
		return t.takeLink(keyword, axis, words)
	case len(words) == 0:
		return fmt.Errorf("%s needs a number", keyword)
	case keyword == "port_order":
		return t.takePortOrder(words)
	}
	// weft has neither of the limits that the last two keywords raise.
	n, err := strconv.ParseInt(words[0], 10, 16)
	if err != nil {
		return fmt.Errorf("%s needs a small whole number, not %s", keyword, textfile.Quote(words[0]))
	}
	if axis >= 0 {
		t.seed.dateline[axis] = int(n)
	}
	return nil
}

func (t *torusFile) takeShape(keyword string, words []string) error {
	if len(words) < len(t.Radix) {
		return fmt.Errorf("%s needs three radixes; write 1 for a dimension that is not there", keyword)
	}
	for axis := range t.Radix {
		word, isMesh := strings.CutSuffix(strings.ToLower(words[axis]), "m")
		word, isRing := strings.CutSuffix(word, "t")
		radix, err := textfile.Number(word, 1, maxRadix)
		if err != nil {
			return fmt.Errorf("the %c radix: %w", axisNames[axis], err)
		}
		t.Radix[axis], t.Mesh[axis] = int(radix), isMesh || keyword == "mesh" && !isRing
	}
	if switches := t.Radix[0] * t.Radix[1] * t.Radix[2]; switches > mad.MaxUnicastLID {
		return fmt.Errorf("that is %d switches, and a subnet has only %d LIDs", switches, mad.MaxUnicastLID)
	}
	return nil
}

func (t *torusFile) takeLink(keyword string, axis int, words []string) error {
	if len(words) < 2 {
		return fmt.Errorf("%s needs the GUIDs of two switches", keyword)
	}
	from, err := textfile.GUID(words[0])
	if err != nil {
		return err
	}
	to, err := textfile.GUID(words[1])
	if err != nil {
		return err
	}
	s, step := &t.seed, [3]int{}
	step[axis] = 1
	if keyword[1] == 'm' {
		step[axis] = t.Radix[axis] - 1
	}
	if s.steps == nil {
		s.centre, s.steps = from, map[[3]int]uint64{{}: from}
	}
	switch known, found := s.steps[step]; {
	case t.Radix[axis] == 1:
		return fmt.Errorf("there is no %s, because the %c radix is 1", keyword, axisNames[axis])
	case from != s.centre:
		return fmt.Errorf("all links of a seed start at one switch, here %#x; write next_seed before another's", s.centre)
	case found && known != to:
		return fmt.Errorf("the seed already has %#x in that place", known)
	case !found && slices.Contains(slices.Collect(maps.Values(s.steps)), to):
		return fmt.Errorf("the seed already has %#x in another place", to)
	}
	s.steps[step] = to
	return nil
}

func (t *torusFile) takePortOrder(words []string) error {
	t.PortOrder = nil
	for _, word := range words {
		port, err := textfile.Number(word, 0, 254)
		if err != nil {
			return err
		}
		if !slices.Contains(t.PortOrder, uint8(port)) {
			t.PortOrder = append(t.PortOrder, uint8(port))
		}
	}
	return nil
}

func (t *torusFile) finishSeed() error {
	s := &t.seed
	for axis, radix := range t.Radix {
		var ahead, behind [3]int
		ahead[axis], behind[axis] = 1, radix-1
		_, hasAhead := s.steps[ahead]
		_, hasBehind := s.steps[behind]
		switch name := axisNames[axis]; {
		case radix > 1 && !hasAhead && !hasBehind:
			return s.start.Errorf("the seed that starts here needs %cp_link or %cm_link", name, name)
		case radix == 4 && !t.Mesh[axis] && hasAhead != hasBehind:
			return s.start.Errorf("the seed that starts here needs both %cp_link and %cm_link, because a ring of 4 looks like a square", name, name)
		}
	}
	places := map[uint64][3]int{}
	for step, guid := range s.steps {
		places[guid] = [3]int{step[0] - s.dateline[0], step[1] - s.dateline[1], step[2] - s.dateline[2]}
	}
	t.Seeds = append(t.Seeds, places)
	return nil
}
