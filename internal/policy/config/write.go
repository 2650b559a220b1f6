package config

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

const hiddenKey = "(hidden)"

// A Setting is an option's name and its value as opensm.conf spells it.
type Setting struct{ Name, Value string }

// Settings returns the values of the options that weft honours, with keys hidden.
func (c *Config) Settings() map[string]string {
	settings := map[string]string{}
	for _, o := range c.options() {
		if o.support == honoured {
			settings[o.name] = c.spell(o, false)
		}
	}
	return settings
}

// Inputs lists the options that name a file which exists.
func (c *Config) Inputs() []Setting {
	var inputs []Setting
	for _, o := range c.options() {
		if o.input && o.value.format() != null {
			inputs = append(inputs, Setting{o.name, o.value.format()})
		}
	}
	return inputs
}

// Dump returns the configuration as an opensm.conf with comments, with keys hidden.
func (c *Config) Dump() string { return c.render(false) }

// WriteFile writes an opensm.conf with comments. It is private if it holds a key of the operator's.
func (c *Config) WriteFile(path string) error {
	mode := os.FileMode(0o644)
	if slices.ContainsFunc(c.options(), func(o *option) bool { return o.secret && c.Changed(o.name) }) {
		mode = 0o600
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			if err := os.Chmod(path, mode); err != nil {
				return err
			}
		}
	}
	return os.WriteFile(path, []byte(c.render(true)), mode)
}

// Differences names the options that another configuration has other values for, keys too.
func (c *Config) Differences(other *Config) (names []string) {
	theirs := other.options()
	for i, o := range c.options() {
		if o.support == honoured && c.spell(o, true) != other.spell(theirs[i], true) {
			names = append(names, o.name)
		}
	}
	return names
}

func (c *Config) spell(o *option, showKeys bool) string {
	switch {
	case o.secret && !showKeys:
		return hiddenKey
	case o.value == nil:
		return cmp.Or(c.given[o.name].text, o.initial)
	case o.input && !c.Given(o.name) && o.value.format() == null:
		return cmp.Or(c.absent[o.name], o.initial)
	}
	return cmp.Or(c.absent[o.name], o.value.format())
}

func (c *Config) render(showKeys bool) string {
	var b strings.Builder
	section := ""
	for _, o := range c.options() {
		if o.flagOnly || o.support != honoured && !c.Given(o.name) {
			continue
		}
		if o.section != section {
			section = o.section
			fmt.Fprintf(&b, "#\n# %s\n#\n\n", strings.ToUpper(section))
		}
		disabled := ""
		if o.derived && !c.Given(o.name) {
			disabled = "# "
		}
		text := c.spell(o, showKeys)
		if strings.Contains(text, "#") || text != strings.TrimSpace(text) {
			text = `"` + text + `"`
		}
		if o.repeated {
			text = strings.ReplaceAll(text, lineSeparator, "\n"+o.name+" ")
		}
		fmt.Fprintf(&b, "# %s\n%s%s %s\n\n", o.describe(), disabled, o.name, text)
	}
	return b.String()
}

func (o *option) describe() string {
	sentence := verdicts[o.support] + o.help
	return strings.ToUpper(sentence[:1]) + sentence[1:] + "."
}
