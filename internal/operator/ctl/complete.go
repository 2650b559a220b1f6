package ctl

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// completionWait keeps a daemon that hangs from hanging the shell.
const completionWait = 3 * time.Second

var (
	argumentUsage = regexp.MustCompile(`\[[^ ]*\]|\[.*?\]|\S+`)
	literalWord   = regexp.MustCompile(`^[a-z_]+$`)
)

// kindsOfNames says which of the daemon's names fit a word of a usage line. An entry that begins with
// the name of the command, or of the one above it, comes first.
var kindsOfNames = map[string]string{
	"NODE": "node", "FROM": "port vport", "TO": "port vport", "NODE:PORT": "port", "SWITCH": "switch", "SERVER": "server", "HOSTLIST": "server", "PKEY": "tenant",
	"partition NODE": "server vport", "vports NODE": "node server vport",
	"partitions PKEY": "partition", "remove NAME": "job", "show NAME": "job", "revoke NAME": "token",
}

// completeByUsage has each command's arguments completed by what its usage line calls them.
func (c *client) completeByUsage(cmd *cobra.Command) {
	for _, below := range cmd.Commands() {
		c.completeByUsage(below)
	}
	if cmd.ValidArgs != nil {
		return
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) (found []string, _ cobra.ShellCompDirective) {
		for _, word := range expected(cmd.Use, len(args)) {
			kinds := cmp.Or(kindsOfNames[cmd.Name()+" "+word], kindsOfNames[cmd.Parent().Name()+" "+word], kindsOfNames[word])
			switch {
			case word == "DIR":
				return nil, cobra.ShellCompDirectiveFilterDirs
			case word == "FILE":
				return nil, cobra.ShellCompDirectiveDefault
			case literalWord.MatchString(word) && strings.HasPrefix(word, typed):
				found = append(found, word)
			default:
				for kind := range strings.FieldsSeq(kinds) {
					found = append(found, c.names(cmd, kind, typed)...)
				}
			}
		}
		slices.Sort(found)
		return slices.Compact(found), cobra.ShellCompDirectiveNoFileComp
	}
}

// expected lists the words of a usage line that the argument at an index may be.
func expected(use string, index int) (words []string) {
	_, arguments, _ := strings.Cut(strings.ReplaceAll(use, "[:PORT]", ":PORT"), " ")
	var slots []string
	skippable := 0
	for _, argument := range argumentUsage.FindAllString(arguments, -1) {
		slots = append(slots, strings.Fields(strings.Trim(argument, "[]"))...)
		if argument[0] == '[' && !strings.Contains(argument, " ") {
			skippable++
		}
	}
	for i, slot := range slots {
		slot, repeats := strings.CutSuffix(slot, "...")
		if index <= i && i <= index+skippable || repeats && index > i {
			words = append(words, strings.Split(slot, "|")...)
		}
	}
	return words
}

// names has none where no daemon answers.
func (c *client) names(cmd *cobra.Command, kind, typed string) (names []string) {
	c.timeout = completionWait
	_ = c.call(cmd.Context(), http.MethodGet, "names", url.Values{"kind": {kind}, "prefix": {typed}}, &names)
	return names
}
