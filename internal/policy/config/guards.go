package config

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
)

// Guards is what a later configuration is held against, so that a file which is missing, empty or
// cut short changes no key, address or check. It has an entry for each guarded option.
type Guards map[string]guard

type guard struct {
	// Digest stands for the value, which may be a key.
	Digest string `json:"digest"`
	// Lines counts those that set the option. Sites override a stock file's value by a line at its end.
	Lines int `json:"lines,omitempty"`
}

// Guards returns those of this configuration.
func (c *Config) Guards() Guards {
	guards := Guards{}
	for _, o := range c.options() {
		if !o.guarded {
			continue
		}
		value := c.spell(o, true)
		g := guard{Digest: fmt.Sprintf("%x", sha256.Sum256([]byte(value)))}
		if value != o.weakest {
			g.Lines = c.given[o.name].lines
		}
		guards[o.name] = g
	}
	return guards
}

// Keeps refuses a change of a guarded option that neither a flag nor a whole line asks for.
func (c *Config) Keeps(earlier Guards) error {
	present := c.Guards()
	for _, o := range c.options() {
		was, guarded := earlier[o.name]
		switch s := c.given[o.name]; {
		case !guarded || s.byFlag || was.Digest == present[o.name].Digest:
		case s.unended:
			return fmt.Errorf("%s: the file stops within this line, so it may be cut short; end the line", c.Where(o.name))
		case s.lines == 0 && was.Lines > 0:
			return c.Dropped(o.name)
		case s.lines < was.Lines:
			return fmt.Errorf("%s: the line that overrode this one is gone, so the file may be cut short; to confirm the change, repeat this line at the end",
				c.Where(o.name))
		}
	}
	return nil
}

// Dropped is the error for an option that was in force, and that the file no longer sets.
func (c *Config) Dropped(name string) error {
	problem := c.File + " does not set it, and may be cut short"
	if c.File == "" {
		problem = "there is no opensm.conf"
	}
	return fmt.Errorf("%s was in force, but %s; restore it, or drop it on purpose with the line \"%[1]s %[3]s\"", name, problem, c.options().find(name).initial)
}

// Stated reports whether a flag or a whole line sets an option.
func (c *Config) Stated(name string) bool { return c.Given(name) && !c.given[name].unended }

// checkWhole refuses a reload that would lose settings because the file is being written.
func (l *loader) checkWhole() error {
	c, old := l.config, l.previous
	if old == nil {
		for _, o := range l.table {
			if o.guarded && c.given[o.name].unended {
				l.warn(o.name, "the file stops within this line; check that it is whole")
			}
		}
		return nil
	}
	if err := c.Keeps(old.Guards()); err != nil {
		return err
	}
	for _, o := range l.table {
		was, is := old.given[o.name], c.given[o.name]
		shortened := is.unended && is.text != was.text && strings.HasPrefix(was.text, is.text)
		switch {
		case is.lines >= was.lines && !shortened:
		case l.empty:
			return fmt.Errorf("%s sets nothing, so it may be cut short; to go back to the defaults, spell one out, as in \"%s %s\"", c.File, o.name, o.initial)
		case c.tail != "" && c.tail != old.tail:
			return fmt.Errorf("%s stops within a line and has lost %s, so it may be cut short; end its last line", c.File, o.name)
		}
	}
	return nil
}

// checkFilled refuses a reload that finds a file of no bytes in place of one that had some.
func (l *loader) checkFilled(o *option, path string) error {
	info, _ := os.Stat(path) // whoever reads it says what is wrong
	switch {
	case info == nil || !info.Mode().IsRegular() || o.startOnly:
	case info.Size() > 0:
		l.config.filled = append(l.config.filled, path)
	case l.previous != nil && slices.Contains(l.previous.filled, path):
		return fmt.Errorf("%s: %s has become empty, so it may be half written; if it is meant to say nothing, put a comment in it", l.config.Where(o.name), path)
	}
	return nil
}
