// Package routefiles reads the files that steer routing and writes those that describe its result,
// all in OpenSM's formats.
package routefiles

import (
	"cmp"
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
		read lineReader
	}{
		{c.RootGUIDFile, listInto(&o.RootGUIDs)},
		{c.CNGUIDFile, listInto(&o.ComputeGUIDs)},
		{c.IOGUIDFile, listInto(&o.IOGUIDs)},
		{c.GUIDRoutingOrderFile, listInto(&o.RoutingOrder)},
		{c.IDsGUIDFile, withFields(l.setID, field{"ID", 0, math.MaxUint64})},
		{c.PortProfIgnoreFile, withFields(l.ignorePort, portField)},
		{c.HopWeightsFile, withFields(l.setWeight, portField, field{"weight", 1, math.MaxUint8})},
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

// A lineReader takes the GUID that begins a line, and the words after it.
type lineReader func(guid uint64, rest []string) error

// readLines reads a file, if one is named, in which every line begins with a GUID. These files
// only steer routes, which are verified, and OpenSM runs whatever they hold, so a bad line gets a warning.
func (l *loader) readLines(path string, read lineReader) error {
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
	var warnings textfile.Warnings
	for _, line := range lines {
		words := firstWords(line.Text, maxPort+2)
		guid, err := textfile.GUID(words[0])
		if err == nil {
			err = read(guid, words[1:])
		}
		if _, ok := errors.AsType[remark](err); ok {
			warnings.Add(line.Position, "%v", err)
		} else if err != nil {
			warnings.Add(line.Position, "%v; the line is skipped", err)
		}
	}
	l.warnings = append(l.warnings, warnings...)
	return nil
}

// A remark is about a line that was used all the same, as OpenSM uses it.
type remark struct{ error }

func firstWords(text string, most int) (words []string) {
	for word := range strings.FieldsSeq(text) {
		if len(words) == most {
			break
		}
		words = append(words, word)
	}
	return words
}

// surplus remarks on words after the last that a line needs.
func surplus(words []string, last string) error {
	if len(words) == 0 {
		return nil
	}
	return remark{fmt.Errorf("%s follows the %s, and has no effect", textfile.Quote(words[0]), last)}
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
func listInto(list *[]uint64) lineReader {
	return func(guid uint64, rest []string) error {
		*list = append(*list, guid)
		if len(rest) > 0 {
			if _, err := textfile.Number(rest[0], 0, math.MaxUint64); err == nil {
				return surplus(rest, "GUID")
			}
		}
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

// withFields reads lines that have a number for each field.
func withFields(use func(guid uint64, numbers []uint64) error, fields ...field) lineReader {
	return func(guid uint64, words []string) (err error) {
		if len(words) < len(fields) {
			return fmt.Errorf("the %s is missing", fields[len(words)].name)
		}
		numbers := make([]uint64, len(fields))
		for i, f := range fields {
			if numbers[i], err = f.read(words[i]); err != nil {
				return err
			}
		}
		return cmp.Or(use(guid, numbers), surplus(words[len(fields):], fields[len(fields)-1].name))
	}
}

// put adds an entry to a map, which it makes if need be.
func put[K, V comparable](m *map[K]V, key K, value V, what string) error {
	if *m == nil {
		*m = map[K]V{}
	}
	old, found := (*m)[key]
	(*m)[key] = value
	if found && old != value {
		return remark{fmt.Errorf("this overrides the %s %v of an earlier line", what, old)}
	}
	return nil
}

func (l *loader) setID(guid uint64, n []uint64) error {
	return put(&l.options.SwitchIDs, guid, n[0], "ID")
}

func (l *loader) ignorePort(guid uint64, n []uint64) error {
	l.options.IgnoredPorts = append(l.options.IgnoredPorts, routing.SwitchPort{GUID: guid, Port: uint8(n[0])})
	return nil
}

func (l *loader) setWeight(guid uint64, n []uint64) error {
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
