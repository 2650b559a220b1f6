package qos

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// A service ID is one of these plus a TCP or UDP port.
const (
	sdpServices    = 0x0001_0000
	rdmaCMServices = 0x0106_0000
)

type protocol struct {
	// criteria may follow the protocol's name.
	criteria []string
	// implied is the list that the first criterion has if there is none, or "" if one is needed.
	implied  string
	services uint64
}

var protocols = map[string]protocol{
	"default": {},
	"sdp":     {criteria: []string{"port-num"}, implied: "0-65535", services: sdpServices},
	"rds":     {criteria: []string{"port-num"}, implied: "18634", services: rdmaCMServices},
	"iser":    {criteria: []string{"port-num"}, implied: "3260", services: rdmaCMServices},
	"ipoib":   {criteria: []string{"pkey"}, implied: fmt.Sprint(partition.DefaultKey)},
	"srp":     {criteria: []string{"target-port-guid"}},
	"any":     {criteria: []string{"service-id", "pkey", "target-port-guid", "source-port-guid", "source-target-port-guid"}},
}

// readULP reads a rule "PROTOCOL[, CRITERION LIST] : SL".
func (ps *parser) readULP(f field) error {
	word, rest, _ := strings.Cut(f.name, ",")
	name := strings.ToLower(strings.TrimSpace(word))
	proto, ok := protocols[name]
	if !ok {
		return textfile.Unknown("protocol", strings.TrimSpace(word), slices.Sorted(maps.Keys(protocols))...)
	}
	level := &Level{Name: name, At: f.at}
	if err := (field{name: "SL", value: f.value}).readByte(&level.SL, 0, 15); err != nil {
		return err
	}
	criterion, list := textfile.FirstWord(strings.TrimSpace(rest))
	switch {
	case name == "default" && criterion != "":
		return errors.New("default takes no criterion")
	case name == "default":
		ps.fallback = level
		return nil
	case criterion == "" && proto.implied != "":
		criterion, list = proto.criteria[0], proto.implied
	case !slices.Contains(proto.criteria, criterion):
		return textfile.Unknown("criterion for "+name, criterion, proto.criteria...)
	}
	r := &rule{level: level}
	var err error
	switch criterion {
	case "port-num":
		err = r.serviceIDs.add(list, math.MaxUint16)
		for i, s := range r.serviceIDs {
			r.serviceIDs[i] = span{proto.services + s.first, proto.services + s.last}
		}
	case "service-id":
		err = r.serviceIDs.add(list, math.MaxUint64)
	case "pkey":
		err = r.pkeys.addPKeys(list)
	default:
		return ps.addPortRules(level, criterion, list)
	}
	if err != nil {
		return err
	}
	return ps.addRule(r)
}

func (ps *parser) addPortRules(level *Level, criterion, list string) (err error) {
	g := new(group)
	if err := ps.addGUIDs(g, level.At, list); err != nil {
		return err
	}
	g.guids = g.guids.merged()
	if strings.Contains(criterion, "source") {
		err = ps.addRule(&rule{level: level, sources: []*group{g}})
	}
	if strings.Contains(criterion, "target") && err == nil {
		err = ps.addRule(&rule{level: level, destinations: []*group{g}})
	}
	return err
}
