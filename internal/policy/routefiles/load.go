// Package routefiles reads the files that steer routing and writes those that describe its result,
// all in OpenSM's formats.
package routefiles

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/text/textfile"
	"github.com/weft-sm/weft/routing"
)

const maxPort = 254

// Load turns the configuration, and the files that it names, into options that routing accepts.
func Load(c *config.Config) (options routing.Options, warnings []string, err error) {
	l := loader{options: routing.Options{
		Engines: c.Engines(), Workers: c.RoutingWorkers, ConnectRoots: c.ConnectRoots, MaxReverseHops: c.MaxReverseHops,
		PortShifting: c.PortShifting, ScatterPorts: c.ScatterPorts, KeepOrderUnscattered: c.GUIDRoutingOrderNoScatter,
		BalanceSwitchLIDs: c.PortProfileSwitchNodes, AvoidThrottledLinks: c.AvoidThrottledLinks,
	}}
	o := &l.options
	for _, file := range []struct {
		path string
		read func(guid uint64, rest []string) error
	}{
		{c.RootGUIDFile, listInto(&o.RootGUIDs)},
		{c.CNGUIDFile, listInto(&o.ComputeGUIDs)},
		{c.IOGUIDFile, listInto(&o.IOGUIDs)},
		{c.GUIDRoutingOrderFile, listInto(&o.RoutingOrder)},
		{c.IDsGUIDFile, l.readID},
		{c.PortProfIgnoreFile, l.readIgnored},
		{c.HopWeightsFile, l.readWeight},
		{c.PortSearchOrderingFile, l.readPortOrder},
	} {
		if err := l.readLines(file.path, file.read); err != nil {
			return options, nil, err
		}
	}
	if err := l.readSaved(c); err != nil {
		return options, nil, err
	}
	if o.Lanes, err = loadLanes(c); err != nil {
		return options, nil, err
	}
	if _, err := routing.NewRouter(*o); err != nil {
		return options, nil, fmt.Errorf("%s: %w", c.Where("routing_engine"), err)
	}
	return *o, l.warnings, nil
}

type loader struct {
	options  routing.Options
	warnings []string
}

// readLines reads a file, if one is named, in which every line begins with a GUID.
func (l *loader) readLines(path string, read func(guid uint64, rest []string) error) error {
	if path == "" {
		return nil
	}
	lines, err := textfile.Read(path)
	if err != nil {
		return err
	}
	if len(lines) == 0 {
		l.warnings = append(l.warnings, path+": names no GUID, so it has no effect")
	}
	for _, line := range lines {
		words := strings.Fields(line.Text)
		guid, err := textfile.GUID(words[0])
		if err == nil {
			err = read(guid, words[1:])
		}
		if err != nil {
			return line.Errorf("%w", err)
		}
	}
	return nil
}

func (l *loader) readSaved(c *config.Config) (err error) {
	if c.LIDMatrixDumpFile != "" {
		if l.options.Saved, err = readHops(c.LIDMatrixDumpFile); err != nil {
			return err
		}
	}
	if c.LFTsFile != "" {
		if c.LIDMatrixDumpFile != "" {
			l.warnings = append(l.warnings, c.LIDMatrixDumpFile+": the hop counts have no effect, because lfts_file gives the tables")
		}
		l.options.Saved, err = ReadTables(c.LFTsFile)
	}
	return err
}

// listInto reads a list of GUIDs. As in OpenSM a name may follow each, but a number there would be lost.
func listInto(list *[]uint64) func(uint64, []string) error {
	return func(guid uint64, rest []string) error {
		if len(rest) > 0 {
			if _, err := textfile.Number(rest[0], 0, math.MaxUint64); err == nil {
				return fmt.Errorf("%s follows the GUID; give one GUID on each line", textfile.Quote(rest[0]))
			}
		}
		*list = append(*list, guid)
		return nil
	}
}

// A field is a number that follows the GUID.
type field struct {
	name      string
	low, high uint64
}

var portField = field{"port", 1, maxPort}

func (f field) read(word string) (uint64, error) {
	n, err := textfile.Number(word, f.low, f.high)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", f.name, err)
	}
	return n, nil
}

func readFields(words []string, fields ...field) ([]uint64, error) {
	if len(words) < len(fields) {
		return nil, fmt.Errorf("the %s is missing", fields[len(words)].name)
	}
	if len(words) > len(fields) {
		return nil, fmt.Errorf("%s follows the %s; a comment begins with #", textfile.Quote(words[len(fields)]), fields[len(fields)-1].name)
	}
	numbers := make([]uint64, len(fields))
	for i, f := range fields {
		var err error
		if numbers[i], err = f.read(words[i]); err != nil {
			return nil, err
		}
	}
	return numbers, nil
}

// put adds an entry to a map, which it makes if need be. A line may be repeated, but not contradicted.
func put[K, V comparable](m *map[K]V, key K, value V, what string) error {
	if old, found := (*m)[key]; found && old != value {
		return fmt.Errorf("an earlier line gives another %s, %v", what, old)
	}
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
	return nil
}

func (l *loader) readID(guid uint64, rest []string) error {
	n, err := readFields(rest, field{"ID", 0, math.MaxUint64})
	if err != nil {
		return err
	}
	return put(&l.options.SwitchIDs, guid, n[0], "ID")
}

func (l *loader) readIgnored(guid uint64, rest []string) error {
	n, err := readFields(rest, portField)
	if err == nil {
		l.options.IgnoredPorts = append(l.options.IgnoredPorts, routing.SwitchPort{GUID: guid, Port: uint8(n[0])})
	}
	return err
}

func (l *loader) readWeight(guid uint64, rest []string) error {
	n, err := readFields(rest, portField, field{"weight", 1, math.MaxUint8})
	if err != nil {
		return err
	}
	return put(&l.options.HopWeights, routing.SwitchPort{GUID: guid, Port: uint8(n[0])}, uint8(n[1]), "weight")
}

func (l *loader) readPortOrder(guid uint64, rest []string) error {
	if len(rest) == 0 {
		return errors.New("no ports follow the GUID")
	}
	var ports []uint8
	for _, word := range rest {
		port, err := portField.read(word)
		if err != nil {
			return err
		}
		if slices.Contains(ports, uint8(port)) {
			return fmt.Errorf("port %d is listed twice", port)
		}
		ports = append(ports, uint8(port))
	}
	if old, found := l.options.PortOrder[guid]; found && !slices.Equal(old, ports) {
		return errors.New("an earlier line gives this switch another order")
	}
	if l.options.PortOrder == nil {
		l.options.PortOrder = map[uint64][]uint8{}
	}
	l.options.PortOrder[guid] = ports
	return nil
}
