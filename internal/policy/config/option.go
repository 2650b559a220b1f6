package config

// An option is a row of the table, bound to the field of one Config.
type option struct {
	name, section string
	// initial is the default, as a file spells it.
	initial string
	// help says what an honoured option does, why one has no meaning, or what will not happen.
	help    string
	support support
	// value is nil unless the option is honoured.
	value *value
	// long and short name the flag. One with an implied value takes no argument.
	long, short, implied string
	// input marks the name of a file that is read, and own an option that OpenSM lacks.
	input, own, secret, startOnly bool
	// flagOnly marks what weft ctl must know too, which reads no file.
	flagOnly bool
	// derived marks a default that depends on other options, or differs from the same value spelled out.
	derived bool
	// repeated marks one whose lines add up, each for the SL that it begins with.
	repeated bool
	// guarded marks what a file cannot lose by accident, unless it has the value weakest.
	guarded bool
	weakest string
}

type support uint8

const (
	honoured support = iota
	meaningless
	unsupported
)

var verdicts = [...]string{meaningless: "no meaning: ", unsupported: "not supported: "}

func honour(name string, v *value, initial, help string) *option {
	return &option{name: name, value: v, initial: initial, help: help}
}

func inputFile(name string, field *string, initial, help string) *option {
	return &option{name: name, value: text(field, "FILE"), initial: initial, help: help, input: true}
}

func secretKey(name string, field *uint64, initial, help string) *option {
	return &option{name: name, value: hex64(field), initial: initial, help: help, secret: true, guarded: true}
}

func noMeaning(name, initial, why string) *option {
	return &option{name: name, initial: initial, help: why, support: meaningless}
}

func lacking(name, initial, consequence string) *option {
	return &option{name: name, initial: initial, help: consequence, support: unsupported}
}

func (o *option) flag(long, short string) *option {
	o.long, o.short = long, short
	return o
}

func (o *option) turnedOnBy(long, short string) *option {
	o.implied = "TRUE"
	return o.flag(long, short)
}

func (o *option) turnedOffBy(long, short string) *option {
	o.implied = "FALSE"
	return o.flag(long, short)
}

func (o *option) guardUnless(weakest string) *option {
	o.weakest = weakest
	return o.guard()
}

func (o *option) guard() *option     { o.guarded = true; return o }
func (o *option) derive() *option    { o.derived = true; return o }
func (o *option) weftOnly() *option  { o.own = true; return o }
func (o *option) atStart() *option   { o.startOnly = true; return o }
func (o *option) notInFile() *option { o.flagOnly = true; return o }

type table []*option

func (t *table) add(section string, options ...*option) {
	for _, o := range options {
		o.section = section
	}
	*t = append(*t, options...)
}

func (t table) find(name string) *option {
	if name == "dimn_ports_file" {
		name = "port_search_ordering_file"
	}
	for _, o := range t {
		if o.name == name {
			return o
		}
	}
	return nil
}

func (t table) names() []string {
	names := make([]string, len(t))
	for i, o := range t {
		names[i] = o.name
	}
	return names
}
