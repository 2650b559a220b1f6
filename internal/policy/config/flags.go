package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/weft-sm/weft/internal/text/textfile"
)

// Flags is a command line. It is kept, so that it overrides the file again at each reload.
// The zero value is an empty one.
type Flags struct {
	// File is the argument of -F, and Create that of -c.
	File, Create string

	edits []func(*loader) error
}

// BindFlags adds all of OpenSM's flags and those of weft's own options to a set.
func BindFlags(set *pflag.FlagSet) *Flags {
	f := bindOptions(set, func(*option) bool { return true })
	set.StringVarP(&f.Create, "create-config", "c", "", "write the configuration, with comments, to `FILE` and exit")
	f.add(set, "once", "o", "TRUE", "exit after one sweep, with status 0 only if every linked port is Active",
		func(l *loader, s setting) error { return boolean(&l.config.Once).parse(s.text) })
	f.add(set, "verbose", "v", "TRUE", "log one level more; may be repeated",
		func(l *loader, s setting) error {
			return l.set("log_flags", s.with(strconv.Itoa(int(l.config.LogFlags<<1|1))))
		})
	f.add(set, "V", "V", "TRUE", "log everything", func(l *loader, s setting) error { return l.set("log_flags", s.with("0xff")) })
	f.add(set, "debug", "d", "", "turn on debugging aid `N`: 0 ignore_other_sm, 1 single_thread, 2 force_log_flush, 3 disable_multicast", debug)
	set.BoolFuncP("?", "?", "", func(string) error { return pflag.ErrHelp })
	set.Lookup("?").Hidden = true
	markOpenSMs(set, "create-config", "once", "verbose", "debug")
	return f
}

// BindRoutingFlags adds only -F and the flags that affect routes.
func BindRoutingFlags(set *pflag.FlagSet) *Flags {
	return bindOptions(set, func(o *option) bool { return o.section == routingSection || o.name == "lmc" })
}

// Set overrides an option by its name in opensm.conf, as a flag would. Load reports a bad value.
func (f *Flags) Set(name, text string) {
	f.edits = append(f.edits, func(l *loader) error { return l.set(name, setting{text: text, where: name, byFlag: true}) })
}

func bindOptions(set *pflag.FlagSet, wanted func(*option) bool) *Flags {
	f := new(Flags)
	set.StringVarP(&f.File, "config", "F", "", "read options from `FILE` (default "+stockDirectory+"opensm.conf)")
	markOpenSMs(set, "config")
	for _, o := range Default().options() {
		if o.long == "" || !wanted(o) {
			continue
		}
		assign := func(l *loader, s setting) error {
			// OpenSM reads these flags as hexadecimal, with or without the prefix.
			if o.value != nil && o.value.form == hexForm {
				s.text = "0x" + strings.TrimPrefix(strings.ToLower(s.text), "0x")
			}
			return l.set(o.name, s)
		}
		f.add(set, o.long, o.short, o.implied, o.usage(), assign)
		set.Lookup(o.long).Value.(*flagValue).form = o.form()
		if !o.own || o.short != "" {
			markOpenSMs(set, o.long)
		}
		if o.name == "port_search_ordering_file" {
			f.add(set, "dimn_ports_file", "", "", "", assign)
			set.Lookup("dimn_ports_file").Hidden = true
			markOpenSMs(set, "dimn_ports_file")
		}
	}
	return f
}

func markOpenSMs(set *pflag.FlagSet, names ...string) {
	for _, name := range names {
		set.Lookup(name).Annotations = map[string][]string{ofOpenSM: {}}
	}
}

func (o *option) form() string {
	switch {
	case o.implied != "":
		return ""
	case o.value == nil:
		return "VALUE"
	}
	return o.value.form
}

func (o *option) usage() string {
	switch {
	case o.support != honoured:
		return verdicts[o.support] + o.help
	case o.implied == "FALSE":
		return "do not " + o.help
	case o.implied != "" || isOff(o.initial):
		return o.help
	}
	return fmt.Sprintf("%s (default %s)", o.help, o.initial)
}

func (f *Flags) add(set *pflag.FlagSet, long, short, implied, usage string, apply func(*loader, setting) error) {
	where := "--" + long
	if short != "" {
		where = "-" + short
	}
	v := &flagValue{implied: implied, record: func(text string) {
		f.edits = append(f.edits, func(l *loader) error { return apply(l, setting{text: text, where: where, byFlag: true}) })
	}}
	if flag := set.VarPF(v, long, short, usage); implied != "" {
		flag.NoOptDefVal = "true"
	}
}

// A flagValue only records its argument: values are judged when they are loaded, like a file's.
type flagValue struct {
	form, implied string
	record        func(string)
}

func (v *flagValue) String() string { return "" }

func (v *flagValue) Type() string {
	if v.implied != "" {
		return "bool"
	}
	return v.form
}

func (v *flagValue) Set(text string) error {
	if v.implied == "" {
		v.record(text)
		return nil
	}
	on, err := strconv.ParseBool(text)
	if err == nil {
		v.record(strconv.FormatBool(on == (v.implied == "TRUE")))
	}
	return err
}

func debug(l *loader, s setting) error {
	aids := []string{"ignore_other_sm", "single_thread", "force_log_flush", "disable_multicast"}
	n, err := textfile.Number(s.text, 0, math.MaxUint8)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", s.where, err)
	case int(n) >= len(aids):
		l.warnings = append(l.warnings, fmt.Sprintf("%s: there is no debugging aid %d", s.where, n))
		return nil
	}
	return l.set(aids[n], s.with("TRUE"))
}
