package topology

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
)

// A reader reports whether a line begins as those of its format do. It is an error if the rest does not follow.
var listingReaders = []func(*listing, string) (bool, error){(*listing).readPorts, (*listing).readLinkInfo, (*listing).readSubnetList}

var nodeTypes = map[string]mad.NodeType{
	"SW": mad.Switch, "Switch": mad.Switch, "CA": mad.Adapter, "RT": mad.Router, "Rt": mad.Router, "Router": mad.Router,
}

// pattern lets a space stand for any run of blanks, and a tilde for one that may be empty.
func pattern(text string) *regexp.Regexp {
	return regexp.MustCompile(strings.NewReplacer(" ", `\s+`, "~", `\s*`, "GUID#", `([[:xdigit:]]{16})`, "N#", `(\d{1,5})`).Replace(text))
}

// field reads digits that a pattern has matched, or gives 0 for none.
func field(digits string, base int) uint64 {
	n, _ := strconv.ParseUint(digits, base, 64)
	return n
}

func nameOf(description, lid, number string, base int) portName {
	name := portName{description: strings.TrimSpace(description), number: int(field(number, base))}
	if n := field(lid, base); n <= mad.MaxUnicastLID {
		name.lid = uint16(n)
	}
	return name
}

// rateOf takes a speed by its name or in Gb/s a lane. What it cannot read stays unknown.
func rateOf(width, speed string) mad.Rate {
	rate := mad.Rate{Lanes: uint8(field(strings.TrimRight(width, "xX"), 10))}
	gbps, _ := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(speed, "Gbps")), 64)
	for s := mad.XDR; s >= mad.SDR && rate.Speed == 0; s-- {
		if strings.Contains(speed, s.String()) && (s != mad.FDR || !strings.Contains(speed, "FDR10")) ||
			s != mad.FDR10 && gbps*1000 >= float64(mad.Rate{Lanes: 1, Speed: s}.Mbps()) {
			rate.Speed = s
		}
	}
	return rate
}

var (
	portsStart = pattern(`^(?:SW|CA|RT) \d+ \d+ 0x`)
	portsLine  = pattern(`^(\w+) N# N# 0xGUID# (\S+) (\S+)(?: - \w+ N# N# 0xGUID# \(~'(.*?)' - '(.*)'~\)|[^'-]* '(.*)')`)
)

// readPorts reads the output of ibnetdiscover -p.
func (l *listing) readPorts(text string) (bool, error) {
	m := portsLine.FindStringSubmatch(text)
	if !portsStart.MatchString(text) {
		return false, nil
	} else if m == nil {
		return true, errors.New("a line of ibnetdiscover -p ends with the names of its nodes; is this one cut short?")
	}
	l.ports = append(l.ports, listedPort{
		portName: nameOf(m[10]+m[12], m[2], m[3], 10), guid: field(m[4], 16), node: Node{Type: nodeTypes[m[1]]}, line: l.line,
		far: nameOf(m[11], m[7], m[8], 10), farGUID: field(m[9], 16), rate: rateOf(m[5], m[6]),
	})
	return true, nil
}

var (
	linkInfoHeading = pattern(`^(?:(Switch):? 0xGUID#|(CA|Router):)(.*):$`)
	linkInfoStart   = pattern(`\d\[[\d\s]*\] ==\(`)
	linkInfoLine    = pattern(`^(?:0xGUID# (?:"(.*?)" )?)?N# N#\[[\d\s]*\] ==\(~(?:(\d+X) (.*?) \w+/)?.*?==>~` +
		`(?:(?:0xGUID# )?N# N#\[[\d\s]*\] "(.*)" \([^"]*\)|\[~\] "" \(~\)|"Port not available")`)
)

// readLinkInfo reads the output of iblinkinfo, also with -l or -p.
func (l *listing) readLinkInfo(text string) (bool, error) {
	if m := linkInfoHeading.FindStringSubmatch(text); m != nil {
		l.heading = &listedPort{portName: portName{description: m[4]}, guid: field(m[2], 16), node: Node{Type: nodeTypes[m[1]+m[3]]}, group: l.line}
		return true, nil
	}
	if !linkInfoStart.MatchString(text) {
		return false, nil
	}
	m := linkInfoLine.FindStringSubmatch(text)
	if m == nil {
		return true, errors.New("a line of iblinkinfo ends with the far node's name and a pair of brackets; is this one cut short?")
	}
	port := listedPort{portName: portName{description: m[2]}}
	if before, _, _ := strings.Cut(text, "==("); !strings.Contains(before, `"`) {
		if l.heading == nil || (l.heading.node.Type == mad.Switch) != (m[1] == "") {
			return true, errors.New("this port's line needs its node's Switch:, CA: or Router: line above it")
		}
		port = *l.heading
	}
	port.portName, port.guid, port.line = nameOf(port.description, m[3], m[4], 10), port.guid|field(m[1], 16), l.line
	port.far, port.farGUID, port.rate = nameOf(m[10], m[8], m[9], 10), field(m[7], 16), rateOf(m[5], m[6])
	l.ports = append(l.ports, port)
	return true, nil
}

const subnetListEnd = `\{ (SW|CA|R[Tt])(-SM)? Ports:(\w\w) SystemGUID:GUID# NodeGUID:GUID# PortGUID:GUID# VenID:(\w+) DevID:(\w+) Rev:\w+ \{(.*?)\} LID:(\w{4}) PN:(\w\w) \} `

var (
	subnetListStart = pattern(`^\{ \S+ Ports:`)
	subnetListLine  = pattern(`^` + subnetListEnd + subnetListEnd + `PHY=(\S+) LOG=\w+ SPD=(\S+)`)
)

// readSubnetList reads opensm-subnet.lst.
func (l *listing) readSubnetList(text string) (bool, error) {
	m := subnetListLine.FindStringSubmatch(text)
	if !subnetListStart.MatchString(text) {
		return false, nil
	} else if m == nil {
		return true, errors.New("a line of opensm-subnet.lst has two ports in braces, and then PHY, LOG and SPD; is this one cut short?")
	}
	// These are the first width and speed that OpenSM has no word for.
	width, speed := strings.Replace(m[23], "??", "2x", 1), strings.Replace(m[24], "??", "NDR", 1)
	l.ports = append(l.ports, listedPort{
		portName: nameOf(m[9], m[10], m[11], 16), guid: field(m[6], 16), size: int(field(m[3], 16)), manager: m[2] != "", line: l.line,
		node: Node{
			Type: nodeTypes[m[1]], SystemGUID: field(m[4], 16), GUID: field(m[5], 16), VendorID: uint32(field(m[7], 16)), DeviceID: uint16(field(m[8], 16)),
		},
		far: nameOf(m[20], m[21], m[22], 16), farGUID: field(m[17], 16), rate: rateOf(width, speed),
	})
	return true, nil
}
