// Package nodename reads OpenSM's node-name map, which replaces the names that devices give themselves.
package nodename

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/internal/text/textfile"
)

// A Map holds names by node GUID. The nil Map renames nothing.
type Map map[uint64]string

// Load reads lines of a GUID and a name, which may be in double quotes. The empty path gives nil.
func Load(path string) (Map, error) {
	if path == "" {
		return nil, nil
	}
	lines, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	names, where := Map{}, map[uint64]int{}
	for _, line := range lines {
		word, name := textfile.FirstWord(line.Text)
		guid, err := textfile.GUID(word)
		if err != nil {
			return nil, line.Errorf("%w", err)
		}
		if quoted := quotedName.FindStringSubmatch(name); quoted != nil {
			name = strings.TrimSpace(quoted[1])
		}
		switch old, named := names[guid]; {
		case name == "":
			return nil, line.Errorf("%s has no name after it", word)
		case strings.ContainsAny(name, `"“”`):
			return nil, line.Errorf("write the name within one pair of plain double quotes, not as %s", textfile.Quote(name))
		case named && old != name:
			return nil, line.Errorf("%s is named %s on line %d", word, textfile.Quote(old), where[guid])
		}
		names[guid], where[guid] = name, line.Line
	}
	return names, nil
}

var (
	quotedName = regexp.MustCompile(`^"([^"]*)"$`)
	// mention matches a node as subnet.Node.Name writes it.
	mention = regexp.MustCompile(`"(?:[^"\\]|\\.)*" \(0x[0-9a-f]{16}\)`)
)

// Name returns a node's name in the map, or else its description.
func (m Map) Name(guid uint64, description string) string {
	if name, ok := m[guid]; ok {
		return name
	}
	return description
}

// Rename replaces the descriptions of the nodes that a message mentions.
func (m Map) Rename(message string) string {
	if len(m) == 0 {
		return message
	}
	return mention.ReplaceAllStringFunc(message, func(node string) string {
		tail := node[strings.LastIndex(node, " ("):]
		guid, _ := strconv.ParseUint(strings.Trim(tail, " ()"), 0, 64)
		if name, ok := m[guid]; ok {
			return strconv.Quote(name) + tail
		}
		return node
	})
}
