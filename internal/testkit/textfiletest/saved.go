// Package textfiletest writes a file in the ways that people save it.
package textfiletest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/weft-sm/weft/internal/text/textfile"
)

// Write puts content in a new file with a given name, and returns its path.
func Write(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// Variants returns other spellings of a clean file, by name. Each keeps the line numbers.
// Only the spaces at the edges of lines and after commas become tabs, since names may hold others.
func Variants(t testing.TB, clean string) map[string]string {
	t.Helper()
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	return map[string]string{
		"CRLF":              crlf,
		"CR":                strings.ReplaceAll(clean, "\n", "\r"),
		"byte-order mark":   "\ufeff" + clean,
		"UTF-16":            utf16,
		"tabs":              strings.NewReplacer("\n", "\t\n\t", ", ", ",\t").Replace(clean),
		"trailing comments": strings.ReplaceAll(clean, "\n", " # a \"note; with: signs = \xe9\n"),
		"no final newline":  strings.TrimSuffix(clean, "\n"),
	}
}

// Lines is textfile.Read for content that is in no file.
func Lines(name, content string) (lines []textfile.Line, err error) {
	_, err = textfile.Each(name, strings.NewReader(content), textfile.MaxSize, textfile.Uncommented(func(line textfile.Line) error {
		lines = append(lines, line)
		return nil
	}))
	return lines, err
}
