package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/text/textfile"
)

const (
	stockDirectory = "/etc/opensm/"
	// maxLines is far above the 342 options of the largest vendor's file.
	maxLines = 10_000
	// maxLineSize is 64 times OpenSM's.
	maxLineSize = 64 << 10
	// maxStrangers is how many unknown options get a line each.
	maxStrangers = 8
)

// searchDirectories are where the builds of OpenSM look for their files.
var searchDirectories = []string{stockDirectory, "/etc/rdma/"}

// Load reads opensm.conf, applies the flags over it and looks for the input files that they name.
// On a reload, previous is the configuration in force: a file that it read must not be gone or cut
// short, and options that are read only at start keep its values.
func Load(flags *Flags, previous *Config) (c *Config, warnings []string, err error) {
	l := &loader{config: Default(), previous: previous}
	l.table = l.config.options()
	if err := l.readFile(flags.File); err != nil {
		return nil, nil, err
	}
	for _, edit := range flags.edits {
		if err := edit(l); err != nil {
			return nil, nil, err
		}
	}
	l.keepStartOptions()
	if err := l.findInputs(); err != nil {
		return nil, nil, err
	}
	l.advise()
	if err := l.checkEtcd(); err != nil {
		return nil, nil, err
	}
	if err := l.checkWhole(); err != nil {
		return nil, nil, err
	}
	return l.config, slices.Concat(l.config.Losses, l.warnings), nil
}

type loader struct {
	config, previous *Config
	table            table
	warnings         []string
	// empty means that the file holds no setting.
	empty bool
}

func (l *loader) warn(name, format string, args ...any) {
	l.warnings = append(l.warnings, l.config.Where(name)+": "+fmt.Sprintf(format, args...))
}

func (l *loader) set(name string, s setting) error {
	o := l.table.find(name)
	if o == nil {
		return fmt.Errorf("unknown option %s", textfile.Quote(name))
	}
	err := l.config.set(o, s)
	if err == nil || o.value.instead == nil {
		return err
	}
	text := o.value.instead(s.text)
	if text == "" || l.config.set(o, s.with(text)) != nil {
		return err
	}
	l.warnings = append(l.warnings, fmt.Sprintf("%v; %s is used instead", err, textfile.Quote(text)))
	return nil
}

// locate returns the first existing file with the name of a default path, or else that path.
func locate(stock string) string {
	for _, directory := range searchDirectories {
		if path := filepath.Join(directory, filepath.Base(stock)); !missing(path) {
			return path
		}
	}
	return filepath.Join(searchDirectories[0], filepath.Base(stock))
}

// missing is false for a file that cannot be read or a dangling link, which are errors later.
func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (l *loader) readFile(path string) error {
	if l.previous != nil && path == "" {
		path = l.previous.File
	}
	if path == "" {
		if path = locate("opensm.conf"); missing(path) {
			return nil
		}
	}
	var lines []textfile.Line
	keep := textfile.Uncommented(func(line textfile.Line) error {
		if len(lines) == maxLines {
			return fmt.Errorf("more than %d settings", maxLines)
		}
		if len(line.Text) > maxLineSize {
			return fmt.Errorf("the line is longer than the limit of %d KiB", maxLineSize>>10)
		}
		lines = append(lines, line)
		return nil
	})
	_, err := textfile.EachIn(path, textfile.MaxSize, func(line textfile.Line) error {
		if line.Unended {
			l.config.tail = line.Text
		}
		return keep(line)
	})
	if err != nil {
		return err
	}
	l.config.File, l.empty = path, len(lines) == 0
	return l.parse(lines)
}

func (l *loader) parse(lines []textfile.Line) error {
	var strangers []textfile.Line
	// latest is by option, and for one that is repeated also by SL.
	seen, latest := map[string]bool{}, map[[2]string]setting{}
	for _, line := range lines {
		name, text := textfile.FirstWord(line.Text)
		if strings.ContainsAny(name, "=:") || strings.HasPrefix(text, "=") || strings.HasPrefix(text, ":") && !strings.HasSuffix(name, "listen") {
			return line.Errorf("write an option as its name, a space and its value")
		}
		text = unquote(text)
		o := l.table.find(name)
		if o == nil {
			switch hint := textfile.Suggest(name, l.table.names()...); {
			case seen[name]:
			case hint != "":
				l.warnings = append(l.warnings, line.Sprintf("unknown option %s has no effect%s", textfile.Quote(name), hint))
			case !isOff(text):
				strangers = append(strangers, textfile.Line{Position: line.Position, Text: textfile.Quote(name)})
			default:
				continue
			}
			seen[name] = true
			continue
		}
		if o.flagOnly {
			return line.Errorf("%s cannot be in a file, where weft ctl would not find it; give --%s", name, o.long)
		}
		if o.name != name && text == null {
			continue
		}
		s, what := setting{text: text, where: line.String(), lines: l.config.given[o.name].lines + 1, unended: line.Unended}, [2]string{o.name}
		if o.repeated {
			what[1], _ = textfile.FirstWord(text)
		}
		if earlier, ok := latest[what]; ok && o.value != nil && earlier.text != text {
			l.warnings = append(l.warnings, line.Sprintf("%s overrides the value at %s", name, earlier.where))
		}
		latest[what] = s
		if err := l.set(o.name, s); err != nil {
			return err
		}
	}
	l.warnOfStrangers(strangers)
	return nil
}

// warnOfStrangers takes the names of unknown options. A vendor's file has so many that they would bury all else.
func (l *loader) warnOfStrangers(strangers []textfile.Line) {
	var names []string
	for _, s := range strangers {
		names = append(names, s.Text)
		if len(strangers) <= maxStrangers {
			l.warnings = append(l.warnings, s.Sprintf("unknown option %s has no effect", s.Text))
		}
	}
	if len(names) > maxStrangers {
		l.warnings = append(l.warnings, fmt.Sprintf("%s: %d unknown options have no effect: %s", strangers[0].File, len(names), strings.Join(names, ", ")))
	}
}

func unquote(s string) string {
	if len(s) >= 2 && s[0] == s[len(s)-1] && (s[0] == '"' || s[0] == '\'') {
		return s[1 : len(s)-1]
	}
	return s
}

func isOff(text string) bool {
	switch strings.ToLower(text) {
	case "", null, "false", "off", "no", "none":
		return true
	}
	return strings.Trim(strings.TrimPrefix(text, "0x"), "0") == ""
}

func (l *loader) keepStartOptions() {
	if l.previous == nil {
		return
	}
	for i, old := range l.previous.options() {
		o := l.table[i]
		if !o.startOnly {
			continue
		}
		if l.config.spell(o, true) != l.previous.spell(old, true) {
			l.warn(o.name, "the change takes effect when weft is restarted")
		}
		_ = o.value.parse(l.previous.spell(old, true)) // what an option formats, it parses
	}
}

// findInputs empties the field of each input file that does not exist, if that may be tolerated.
func (l *loader) findInputs() error {
	c := l.config
	for _, o := range l.table {
		if !o.input {
			continue
		}
		path := o.value.format()
		if !c.Given(o.name) && o.initial != null {
			path = locate(o.initial)
		}
		if path == null {
			continue
		}
		settled := o.startOnly && l.previous != nil
		switch {
		case !missing(path) || settled && l.previous.absent[o.name] == "":
			_ = o.value.parse(path)
			c.digests[o.name] = digestOf(path)
			if err := l.checkFilled(o, path); err != nil {
				return err
			}
			continue
		case c.given[o.name].byFlag:
			return fmt.Errorf("%s: %s does not exist", c.Where(o.name), path)
		case l.wasRead(o, path):
			return fmt.Errorf("%s: %s was in use and is gone; restore it", c.Where(o.name), l.previous.options().find(o.name).value.format())
		case !isStock(o, path):
			l.warn(o.name, "%s does not exist; going on without it", textfile.Quote(path))
		}
		c.absent[o.name] = path
		_ = o.value.parse(null)
	}
	return nil
}

// Missing returns the file that an option names if it does not exist, unless that is the default path,
// which OpenSM's stock opensm.conf spells out.
func (c *Config) Missing(name string) string {
	if path := c.absent[name]; !isStock(c.options().find(name), path) {
		return path
	}
	return ""
}

// wasRead reports whether the configuration in force read the file that an option still names.
func (l *loader) wasRead(o *option, path string) bool {
	if l.previous == nil {
		return false
	}
	old := l.previous.options().find(o.name).value.format()
	return old == path || isStock(o, old) && isStock(o, path)
}

func isStock(o *option, path string) bool {
	for _, directory := range searchDirectories {
		if o.initial != null && path == filepath.Join(directory, filepath.Base(o.initial)) {
			return true
		}
	}
	return false
}
