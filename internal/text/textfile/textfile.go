// Package textfile reads the line-based files that operators write, however they were saved,
// and words errors as FILE:LINE: cause.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the limit for a policy file: 64 MiB names every port of the largest fabric 50 times.
const MaxSize = 64 << 20

// A Position is a line of a file.
type Position struct {
	File string
	Line int
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Errorf builds an error that begins with the position.
func (p Position) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// Sprintf builds a warning that begins with the position.
func (p Position) Sprintf(format string, args ...any) string {
	return p.String() + ": " + fmt.Sprintf(format, args...)
}

// A Line is a line without its comment and outer white space. It is never empty.
type Line struct {
	Position
	Text string
}

// Read returns the lines of a file of at most MaxSize bytes.
func Read(path string) ([]Line, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Scan(path, file)
}

// Scan is Read for a file that is already open.
func Scan(name string, r io.Reader) ([]Line, error) {
	var text strings.Builder
	decoded := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	if _, err := io.Copy(&text, io.LimitReader(decoded, MaxSize+1)); err != nil {
		return nil, err
	}
	if text.Len() > MaxSize {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB", name, MaxSize>>20)
	}
	var lines []Line
	at := Position{File: name}
	for raw := range strings.SplitSeq(lineEnds.Replace(text.String()), "\n") {
		at.Line++
		if strings.ContainsRune(raw, 0) {
			return nil, at.Errorf("not a text file; save it as UTF-8")
		}
		if content := strings.TrimSpace(withoutComment(raw)); content != "" {
			lines = append(lines, Line{at, content})
		}
	}
	return lines, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// withoutComment cuts a line at the first # outside double quotes.
func withoutComment(line string) string {
	quoted := false
	for i := range len(line) {
		switch {
		case line[i] == '"':
			quoted = !quoted
		case line[i] == '#' && !quoted:
			return line[:i]
		}
	}
	return line
}
