package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/weft-sm/weft/internal/text/textfile"
)

// ofOpenSM annotates the flags that OpenSM has.
const ofOpenSM = "opensm"

// looksLong matches a misspelt long flag, which would pass for a short one with its value attached.
var looksLong = regexp.MustCompile(`^-[\w-]{3,}=`)

// Expand rewrites a command line so that pflag reads it as OpenSM's getopt_long_only would:
// a long flag may have one dash, and be cut short while only one fits.
func Expand(set *pflag.FlagSet, args []string) ([]string, error) {
	args = slices.Clone(args)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		arg := args[i]
		if len(arg) < 2 || arg[0] != '-' {
			continue
		}
		word, _, hasValue := strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
		isShort := arg[1] != '-' && set.ShorthandLookup(arg[1:2]) != nil
		var names []string
		if !isShort || len(word) > 1 {
			names = flagsBeginning(set, word)
		}
		switch {
		case len(names) > 1:
			return nil, fmt.Errorf("the flag %s could be any of --%s", textfile.Quote(word), strings.Join(names, ", --"))
		case len(names) == 1:
			args[i] = "--" + names[0] + strings.TrimPrefix(strings.TrimLeft(arg, "-"), word)
			if !hasValue && set.Lookup(names[0]).NoOptDefVal == "" {
				i++
			}
		case looksLong.MatchString(arg):
			return nil, fmt.Errorf("unknown flag %s", textfile.Quote("-"+word))
		case isShort && awaitsValue(set, arg[1:]):
			i++
		}
	}
	return args, nil
}

// flagsBeginning returns the flags that a word may mean. weft's own never spoil a prefix that OpenSM takes.
func flagsBeginning(set *pflag.FlagSet, word string) []string {
	if set.Lookup(word) != nil {
		return []string{word}
	}
	var all, openSMs []string
	set.VisitAll(func(f *pflag.Flag) {
		if word == "" || !strings.HasPrefix(f.Name, word) {
			return
		}
		all = append(all, f.Name)
		if f.Annotations[ofOpenSM] != nil || f.Name == "help" || f.Name == "version" {
			openSMs = append(openSMs, f.Name)
		}
	})
	if len(openSMs) == 1 {
		return openSMs
	}
	return all
}

// awaitsValue reports whether a run of short flags takes the next argument.
func awaitsValue(set *pflag.FlagSet, letters string) bool {
	for i := range len(letters) {
		if f := set.ShorthandLookup(letters[i : i+1]); f == nil || f.NoOptDefVal == "" {
			return f != nil && i == len(letters)-1
		}
	}
	return false
}
