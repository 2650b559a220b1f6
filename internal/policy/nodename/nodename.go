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
// Sites leave placeholders in these files, so a line that names nothing only gets a warning.
func Load(path string) (names Map, warnings textfile.Warnings, err error) {
	if path == "" {
		return nil, nil, nil
	}
	lines, err := textfile.Read(path)
	if err != nil {
		return nil, nil, err
	}
	names = Map{}
	for _, line := range lines {
		word, rest := textfile.FirstWord(line.Text)
		guid, err := textfile.GUID(word)
		name, _, _ := strings.Cut(strings.TrimPrefix(plainQuotes.Replace(rest), `"`), `"`)
		name = strings.TrimSpace(name)
		switch old, named := names[guid]; {
		case err != nil:
			warnings.Add(line.Position, "%v; the line is skipped", err)
		case name == "":
			warnings.Add(line.Position, "%s has no name after it; the line is skipped", word)
		case named && old != name:
			warnings.Add(line.Position, "%s keeps its first name, %s", word, textfile.Quote(old))
		default:
			names[guid] = name
			if strings.TrimSpace(strings.Trim(rest, `"“”`)) != name {
				warnings.Add(line.Position, "the name is taken to be %s", textfile.Quote(name))
			}
		}
	}
	return names, warnings, nil
}

var (
	plainQuotes = strings.NewReplacer("“", `"`, "”", `"`)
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
