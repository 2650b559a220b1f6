// Package textfile reads the line-based files that operators write, however they were saved,
// and words errors as FILE:LINE: cause.
package textfile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a policy file. 16 MiB names every port of the largest fabric 17 times.
const (
	MaxSize     = 16 << 20
	maxLines    = 1 << 19
	maxWarnings = 100
)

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

// Warnings are those about one file. Only the first hundred are kept.
type Warnings []string

// Add appends a warning about a line.
func (w *Warnings) Add(at Position, format string, args ...any) {
	switch {
	case len(*w) < maxWarnings:
		*w = append(*w, at.Sprintf(format, args...))
	case len(*w) == maxWarnings:
		*w = append(*w, at.Sprintf("further warnings about this file are left out"))
	}
}

// A Line is a line without its outer white space. It is never empty.
type Line struct {
	Position
	Text string
	// Unended means that the file stops right after Text, so that its last word may be cut short.
	Unended bool
}

var terminalControl = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// Each hands visit the lines of a text of at most limit bytes, with their comments, and puts the
// position before its error. It returns the position of the last line.
func Each(name string, r io.Reader, limit int64, visit func(Line) error) (last Position, err error) {
	return eachRaw(name, r, limit, func(at Position, text string) error { return visitTrimmed(at, text, visit) })
}

func visitTrimmed(at Position, text string, visit func(Line) error) error {
	unended := !strings.HasSuffix(text, "\n") && !strings.HasSuffix(text, "\r")
	if strings.Contains(text, "\x1b") {
		text = terminalControl.ReplaceAllString(text, "")
	}
	if text = strings.TrimSpace(text); text == "" {
		return nil
	}
	if err := visit(Line{at, text, unended}); err != nil {
		return at.Errorf("%w", err)
	}
	return nil
}

// eachRaw visits lines with their white space and their ends.
func eachRaw(name string, r io.Reader, limit int64, visit func(Position, string) error) (last Position, err error) {
	last.File = name
	limited := &io.LimitedReader{R: transform.NewReader(r, unicode.BOMOverride(transform.Nop)), N: limit + 1}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, MaxSize)
	lines.Split(splitLines())
	for lines.Scan() && limited.N > 0 {
		last.Line++
		if err := visit(last, lines.Text()); err != nil {
			return last, err
		}
	}
	switch next := (Position{name, last.Line + 1}); {
	case limited.N == 0:
		return last, next.Errorf("the file is larger than the limit of %d MiB", limit>>20)
	case errors.Is(lines.Err(), bufio.ErrTooLong):
		return last, next.Errorf("the line is longer than the limit of %d MiB", MaxSize>>20)
	}
	return last, lines.Err()
}

// splitLines ends a line at a line feed, or at a carriage return that stands alone.
// Terminal logs end theirs with up to two carriage returns and a line feed.
func splitLines() bufio.SplitFunc {
	const longestEnd = len("\r\r\n")
	searched := 0
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		for searched < len(data) && data[searched] != '\r' && data[searched] != '\n' {
			searched++
		}
		end := data[searched:min(searched+longestEnd, len(data))]
		if len(data) == 0 || len(end) < longestEnd && !atEOF {
			return 0, nil, nil
		}
		advance, searched = searched+min(len(end), 1), 0
		if rest := bytes.TrimLeft(end, "\r"); bytes.HasPrefix(rest, []byte("\n")) {
			advance += len(end) - len(rest)
		}
		return advance, data[:advance], nil
	}
}

// EachIn is Each for the file at a path.
func EachIn(path string, limit int64, visit func(Line) error) (last Position, err error) {
	file, err := os.Open(path)
	if err != nil {
		return last, err
	}
	defer file.Close()
	return Each(path, file, limit, visit)
}

// Uncommented makes visit see lines without their comments, and none that is only a comment.
func Uncommented(visit func(Line) error) func(Line) error {
	return func(line Line) error {
		if strings.ContainsRune(line.Text, 0) {
			return errors.New("not a text file; save it as UTF-8")
		}
		text := strings.TrimSpace(withoutComment(line.Text))
		if text == "" {
			return nil
		}
		return visit(Line{line.Position, text, line.Unended && text == line.Text})
	}
}

// Read returns the lines of a policy file, without their comments.
func Read(path string) (lines []Line, err error) {
	_, err = EachIn(path, MaxSize, Uncommented(func(line Line) error {
		if len(lines) == maxLines {
			return fmt.Errorf("more than the limit of %d lines", maxLines)
		}
		lines = append(lines, line)
		return nil
	}))
	return lines, err
}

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

// Digest is the same for lines that have the same words.
func Digest(lines []Line) string {
	sum := sha256.New()
	for _, line := range lines {
		fmt.Fprintln(sum, strings.Fields(line.Text))
	}
	return hex.EncodeToString(sum.Sum(nil))
}
