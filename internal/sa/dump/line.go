package dump

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/internal/text/textfile"
)

const (
	// nameSize is that of a service's name, the only field that is text.
	nameSize = 64
	standing = "(well known)"
)

// optional names the fields that OpenSM's files lack. They end their lines, where OpenSM ignores them.
var optional = []string{"trusted", "sa_key_hash", "provider", "vport"}

// A kind of line is a title and then NAME=VALUE for some of the bytes of a buffer.
type kind struct {
	title  string
	size   int
	fields []field
}

// A field's label ends with its name. Numbers are hexadecimal, and those of 16 bytes are in two halves.
type field struct {
	label        string
	offset, size int
}

func (f field) name() string { return f.label[strings.LastIndexByte(f.label, ' ')+1:] }

func (k *kind) encode(out []byte, subtitle string, buffer []byte) []byte {
	out = append(append(append(out, k.title...), subtitle...), ':')
	for _, f := range k.fields {
		out = append(append(append(out, ' '), f.label...), '=')
		switch value := buffer[f.offset:][:f.size]; f.size {
		case nameSize:
			out = appendName(out, value)
		case 16:
			out = hex.AppendEncode(append(out, "0x"...), value[:8])
			out = hex.AppendEncode(append(out, ":0x"...), value[8:])
		default:
			out = hex.AppendEncode(append(out, "0x"...), value)
		}
	}
	return append(out, '\n')
}

// appendName escapes whatever could end the name or the line, since hosts choose it.
func appendName(out, name []byte) []byte {
	out = append(out, '\'')
	for _, c := range bytes.TrimRight(name, "\x00") {
		if c < ' ' || c > '~' || strings.IndexByte(`'"#\`, c) >= 0 {
			out = fmt.Appendf(out, `\x%02x`, c)
		} else {
			out = append(out, c)
		}
	}
	return append(out, '\'')
}

var (
	assignment = regexp.MustCompile(`(\w+)\s*=\s*('.*'|\S*)`)
	escape     = regexp.MustCompile(`\\x[0-9a-f]{2}`)
)

// decode finds a line's kind and fills its buffer.
func decode(text string, kinds ...*kind) (k *kind, isStanding bool, buffer []byte, err error) {
	title, rest, _ := strings.Cut(text, ":")
	title = strings.ToLower(strings.Join(strings.Fields(title), " "))
	i := slices.IndexFunc(kinds, func(k *kind) bool { return strings.HasPrefix(title, strings.ToLower(k.title)) })
	if i < 0 {
		return nil, false, nil, fmt.Errorf("%s does not begin a line of an SA database", textfile.Quote(title))
	}
	k, buffer = kinds[i], make([]byte, kinds[i].size)
	values := map[string]string{}
	for _, match := range assignment.FindAllStringSubmatch(rest, -1) {
		values[strings.ToLower(match[1])] = match[2]
	}
	for _, f := range k.fields {
		value, given := values[f.name()]
		if !given && slices.Contains(optional, f.name()) {
			continue
		}
		if err := f.decode(buffer[f.offset:][:f.size], value); err != nil {
			return nil, false, nil, fmt.Errorf("%s: %w", f.name(), err)
		}
	}
	return k, strings.Contains(title, standing), buffer, nil
}

// decode never quotes the value, which may be a key.
func (f field) decode(to []byte, value string) error {
	switch {
	case value == "":
		return errors.New("missing")
	case f.size == 16:
		high, low, _ := strings.Cut(value, ":")
		half := field{size: 8}
		if half.decode(to[:8], high) != nil || half.decode(to[8:], low) != nil {
			return errors.New("not two 64-bit numbers joined by a colon")
		}
	case f.size == nameSize:
		name := escape.ReplaceAllStringFunc(value, func(code string) string {
			c, _ := hex.DecodeString(code[2:])
			return string(c)
		})
		if len(name) < 2 || len(name) > nameSize+2 || value[0] != '\'' || value[len(value)-1] != '\'' {
			return fmt.Errorf("not up to %d bytes in single quotes", nameSize)
		}
		copy(to, name[1:len(name)-1])
	default:
		number, err := strconv.ParseUint(value, 0, 8*f.size)
		if err != nil {
			return fmt.Errorf("not a number of %d bits", 8*f.size)
		}
		copy(to, be.AppendUint64(nil, number)[8-f.size:])
	}
	return nil
}
