package topology

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// A cursor is what is left of a line. Its methods skip blanks, because terminals lose and add them.
type cursor struct{ rest string }

func (c *cursor) accept(prefix string) (found bool) {
	c.rest, found = strings.CutPrefix(strings.TrimSpace(c.rest), prefix)
	return found
}

func (c *cursor) number() (int, bool) {
	c.rest = strings.TrimSpace(c.rest)
	after := strings.TrimLeft(c.rest, "0123456789")
	n, err := strconv.Atoi(c.rest[:len(c.rest)-len(after)])
	c.rest = after
	return n, err == nil
}

// between takes the text between two marks, if the first one comes next.
func (c *cursor) between(open, shut string) (string, bool) {
	ahead := *c
	if !ahead.accept(open) {
		return "", false
	}
	inside, after, found := strings.Cut(ahead.rest, shut)
	if found {
		c.rest = after
	}
	return inside, found
}

// A portLine says where one port's cable leads.
type portLine struct {
	number, farNumber int
	guid, farGUID     uint64 // 0 where the line gives none
	farName           string
	address           address
	link              link
}

const portLineForm = `a port's line reads [PORT] "NODE"[PORT]; is this one cut short?`

func parsePortLine(line string) (p portLine, err error) {
	c := cursor{line}
	if p.number, p.guid, err = c.port(); err != nil {
		return p, err
	}
	var found bool
	if p.farName, found = c.between(`"`, `"`); !found {
		return p, errors.New(portLineForm)
	}
	p.farNumber = 1 // as ibsim assumes
	if strings.HasPrefix(strings.TrimSpace(c.rest), "[") {
		if p.farNumber, p.farGUID, err = c.port(); err != nil {
			return p, err
		}
	}
	options, comment, _ := strings.Cut(c.rest, "#")
	before, _, after := splitAtQuotes(comment)
	if p.address, err = parseAddress(before); err != nil {
		return p, err
	}
	if !strings.Contains(comment, `"`) {
		after = before
	}
	p.link.readRate(after)
	return p, p.link.readOptions(options, after)
}

// port takes [N], then the [ext N] of a chassis and the (GUID) of an end port if they are there.
func (c *cursor) port() (number int, guid uint64, err error) {
	text, found := c.between("[", "]")
	if number, err = strconv.Atoi(text); !found || err != nil {
		return 0, 0, errors.New(portLineForm)
	}
	c.between("[ext", "]")
	if text, found := c.between("(", ")"); found {
		guid, err = parseHex(text)
	}
	return number, guid, err
}

func parseHex(text string) (uint64, error) {
	n, err := textfile.Hex(text)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a GUID", text)
	}
	return n, nil
}

// splitAtQuotes cuts at the first and the last quote: ibnetdiscover does not escape the ones between.
func splitAtQuotes(text string) (before, quoted, after string) {
	before, quoted, _ = strings.Cut(text, `"`)
	if last := strings.LastIndexByte(quoted, '"'); last >= 0 {
		return before, quoted[:last], quoted[last+1:]
	}
	return before, quoted, ""
}

type address struct {
	lid uint16
	lmc uint8
}

// parseAddress finds "lid N lmc N". A LID that no port can own, such as 65535, means none.
func parseAddress(text string) (address, error) {
	_, rest, _ := strings.Cut(text, "lid ")
	c := cursor{rest}
	lid, _ := c.number()
	if !c.accept("lmc") {
		return address{}, nil
	}
	lmc, _ := c.number()
	if lmc > maxLMC {
		return address{}, fmt.Errorf("LMC %d is above the largest, %d", lmc, maxLMC)
	}
	if lid > mad.MaxUnicastLID {
		lid = 0
	}
	return address{uint16(lid), uint8(lmc)}, nil
}

// A link is what one end says about its cable. Zero fields are not stated.
type link struct {
	rate mad.Rate
	vls  uint8
	// spelled means that a word gave the rate, which no mask overrides.
	spelled bool
}

// defaultRate is ibsim's.
var defaultRate = mad.Rate{Lanes: 4, Speed: mad.SDR}

// readRate finds a word such as 4xEDR, and reports whether there is one.
func (l *link) readRate(text string) (found bool) {
	for word := range strings.FieldsSeq(text) {
		width, name, _ := strings.Cut(word, "x")
		for speed := mad.SDR; speed <= mad.XDR && name != ""; speed++ {
			if lanes, err := strconv.ParseUint(width, 10, 4); err == nil && name == speed.String() {
				l.rate, l.spelled, found = mad.Rate{Lanes: uint8(lanes), Speed: speed}, true, true
			}
		}
	}
	return found
}

// readOptions takes w=, s=, e= and v=, which ibsim's format has before the comment and
// ibnetdiscover --full has in it. ibsim's may have LIDs and a rate there too.
func (l *link) readOptions(options, comment string) error {
	for word := range strings.FieldsSeq(options) {
		isRate := l.readRate(word)
		if isRate || word == "lid" || word == "lmc" || strings.Trim(word, "0123456789") == "" {
			continue
		}
		if err := l.set(strings.Cut(word, "=")); err != nil {
			return err
		}
	}
	for word := range strings.FieldsSeq(comment) {
		if key, value, found := strings.Cut(word, "="); found {
			_ = l.set(key, value, true) // a comment may say anything
		}
	}
	return nil
}

// set applies one of PortInfo's masks: the link trains to the best that the mask enables.
func (l *link) set(key, value string, assigned bool) error {
	mask, err := strconv.ParseUint(value, 0, 5)
	switch {
	case !assigned:
		return errors.New(portLineForm)
	case err != nil || mask == 0 && key != "s" && key != "e":
		return fmt.Errorf("%.20q needs a number from 1 to 31", key)
	case l.spelled && (key == "w" || key == "s" || key == "e"):
	case key == "w" || key == "width":
		l.rate.Lanes = cmp.Or(l.rate.Lanes, best[uint8](mask, 1, 4, 8, 12, 2))
	case key == "s" || key == "speed": // ibsim takes 0 for QDR
		l.rate.Speed = max(l.rate.Speed, best(cmp.Or(mask, 4), mad.SDR, mad.DDR, mad.QDR))
	case key == "e":
		l.rate.Speed = max(l.rate.Speed, best(mask, mad.FDR, mad.EDR, mad.HDR, mad.NDR))
	case key == "v":
		l.vls = uint8(mad.Lanes(uint8(mask)))
	default:
		return fmt.Errorf("unknown port option %.20q; there are w=, s=, e= and v=", key)
	}
	return nil
}

func best[T ~uint8](mask uint64, byBit ...T) (found T) {
	for bit, value := range byBit {
		if mask>>bit&1 == 1 {
			found = max(found, value)
		}
	}
	return found
}
