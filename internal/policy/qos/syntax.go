package qos

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// maxEntries lets a file name each port of the largest fabric ten times.
const maxEntries = 1 << 19

// A block is what stands between "KEYWORD" and "end-KEYWORD".
type block struct {
	at      textfile.Position
	keyword string
	blocks  []*block
	fields  []field
}

// A field is a line "name: value".
type field struct {
	at          textfile.Position
	name, value string
}

// The blocks and the fields that each block may hold. The fields of qos-ulps are rules.
var (
	innerBlocks = map[string][]string{
		"":                {"port-groups", "qos-setup", "qos-levels", "qos-match-rules", "qos-ulps"},
		"port-groups":     {"port-group"},
		"qos-setup":       {"vlarb-tables", "sl2vl-tables"},
		"vlarb-tables":    {"vlarb-scope"},
		"sl2vl-tables":    {"sl2vl-scope"},
		"qos-levels":      {"qos-level"},
		"qos-match-rules": {"qos-match-rule"},
	}
	fieldNames = map[string][]string{
		"port-group":     {"name", "use", "port-guid", "port-name", "pkey", "partition", "node-type"},
		"vlarb-scope":    {"group", "across", "vlarb-high", "vlarb-low", "vl-high-limit"},
		"sl2vl-scope":    {"group", "across", "across-from", "across-to", "from", "to", "sl2vl-table"},
		"qos-level":      {"name", "use", "sl", "mtu-limit", "rate-limit", "packet-life", "path-bits", "pkey"},
		"qos-match-rule": {"use", "qos-class", "qos-level-name", "source", "destination", "service-id", "pkey"},
	}
	singleFields = []string{"name", "use", "sl", "mtu-limit", "rate-limit", "packet-life", "qos-level-name"}
)

// readBlocks checks the nesting of a file, which the keywords limit to three levels.
func readBlocks(lines []textfile.Line) (*block, error) {
	stack, entries := []*block{{}}, 0
	for _, line := range lines {
		entries += 1 + strings.Count(line.Text, ",")
		if entries > maxEntries {
			return nil, line.Errorf("more than the limit of %d lines and items of lists", maxEntries)
		}
		top := stack[len(stack)-1]
		name, value, isField := strings.Cut(line.Text, ":")
		name = strings.TrimSpace(name)
		switch {
		case isField && (top.keyword == "qos-ulps" || slices.Contains(fieldNames[top.keyword], name)):
			if _, again := top.find(name); slices.Contains(singleFields, name) && again {
				return nil, line.Errorf("this %s has a second %q", top.keyword, name)
			}
			top.fields = append(top.fields, field{line.Position, name, strings.TrimSpace(value)})
		case !isField && name == "end-"+top.keyword && len(stack) > 1:
			stack = stack[:len(stack)-1]
		case !isField && slices.Contains(innerBlocks[top.keyword], name):
			inner := &block{at: line.Position, keyword: name}
			top.blocks, stack = append(top.blocks, inner), append(stack, inner)
		default:
			return nil, line.Errorf("%w", top.unexpected(name))
		}
	}
	if top := stack[len(stack)-1]; len(stack) > 1 {
		return nil, top.at.Errorf("%s has no end-%[1]s", top.keyword)
	}
	return stack[0], nil
}

func (b *block) unexpected(word string) error {
	first, _ := textfile.FirstWord(word)
	expected := slices.Concat(innerBlocks[b.keyword], fieldNames[b.keyword])
	if b.keyword != "" {
		expected = append(expected, "end-"+b.keyword)
	}
	keyword := strings.TrimPrefix(word, "end-")
	switch isBlock := innerBlocks[keyword] != nil || fieldNames[keyword] != nil || keyword == "qos-ulps"; {
	case isBlock && b.keyword != "":
		return fmt.Errorf("%s cannot come before the end-%s for line %d", word, b.keyword, b.at.Line)
	case slices.Contains(fieldNames[b.keyword], first) || b.keyword == "qos-ulps" && !strings.HasPrefix(word, "end"):
		return fmt.Errorf(`missing ":" in %s`, textfile.Quote(word))
	}
	return textfile.Unknown("keyword", word, expected...)
}

func (b *block) find(name string) (field, bool) {
	if slices.Contains(singleFields, name) {
		for _, f := range b.fields {
			if f.name == name {
				return f, true
			}
		}
	}
	return field{}, false
}

// require returns the text of a field that a block must have.
func (b *block) require(name string) (field, error) {
	f, _ := b.find(name)
	f.value = unquote(f.value)
	if f.value == "" {
		return f, b.at.Errorf("this %s has no %q", b.keyword, name)
	}
	return f, nil
}

func unquote(s string) string {
	if len(s) >= 2 && s[0] == '"' && s[len(s)-1] == '"' {
		return s[1 : len(s)-1]
	}
	return s
}

// items splits a list at the commas outside quotes.
func items(text string) []string {
	quoted := false
	list := strings.FieldsFunc(text, func(r rune) bool {
		quoted = quoted != (r == '"')
		return r == ',' && !quoted
	})
	for i, item := range list {
		list[i] = unquote(strings.TrimSpace(item))
	}
	if len(list) == 0 {
		return []string{""}
	}
	return list
}

// add appends a list such as "7-9,11".
func (r *ranges) add(text string, high uint64) error {
	for _, item := range items(text) {
		left, right, isRange := strings.Cut(item, "-")
		if !isRange {
			right = left
		}
		first, err := textfile.Number(strings.TrimSpace(left), 0, high)
		if err != nil {
			return err
		}
		last, err := textfile.Number(strings.TrimSpace(right), 0, high)
		if err != nil {
			return err
		}
		*r = append(*r, span{min(first, last), max(first, last)})
	}
	return nil
}

// addPKeys appends a list of P_Keys without their membership bit.
func (r *ranges) addPKeys(text string) error {
	var keys ranges
	if err := keys.add(text, 0xffff); err != nil {
		return err
	}
	for _, s := range keys {
		if s.first < partition.Full {
			*r = append(*r, span{s.first, min(s.last, partition.DefaultKey)})
		}
		if s.last >= partition.Full {
			*r = append(*r, span{max(s.first, partition.Full) - partition.Full, s.last - partition.Full})
		}
	}
	return nil
}
