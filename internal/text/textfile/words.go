package textfile

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

const (
	maxQuoted    = 60
	maxSuggested = 64
)

// Quote makes a word from a file safe and short enough for a message.
func Quote(word string) string {
	if len(word) > maxQuoted {
		word = word[:maxQuoted] + "..."
	}
	return strconv.Quote(word)
}

// FirstWord splits text at its first white space.
func FirstWord(text string) (word, rest string) {
	i := strings.IndexFunc(text, unicode.IsSpace)
	if i < 0 {
		return text, ""
	}
	return text[:i], strings.TrimSpace(text[i:])
}

// Number reads a decimal number, or a hexadecimal one after 0x, from low to high. It refuses a
// leading zero that changes the value, which OpenSM takes for octal and its writer seldom does.
func Number(word string, low, high uint64) (uint64, error) {
	digits, base := word, 10
	if len(word) > 2 && word[0] == '0' && word[1]|0x20 == 'x' {
		digits, base = word[2:], 16
	}
	n, err := strconv.ParseUint(digits, base, 64)
	switch {
	case err != nil && !errors.Is(err, strconv.ErrRange):
		if _, err := strconv.ParseUint(word, 16, 64); err == nil {
			return 0, fmt.Errorf("%s is not a number; did you mean 0x%s?", Quote(word), word)
		}
		return 0, fmt.Errorf("%s is not a number", Quote(word))
	case base == 10 && word[0] == '0' && n > 7:
		return 0, fmt.Errorf("%s could be octal, decimal or hexadecimal; drop the leading zeros or put 0x first", Quote(word))
	case err != nil && high == math.MaxUint64:
		return 0, fmt.Errorf("%s does not fit 64 bits", Quote(word))
	case (n < low || n > high) && base == 16:
		return 0, fmt.Errorf("%s is outside %#x to %#x", Quote(word), low, high)
	case n < low || n > high:
		return 0, fmt.Errorf("%s is outside %d to %d", Quote(word), low, high)
	}
	return n, nil
}

// Hex reads hexadecimal digits, with or without 0x. Its error quotes the word, which may be a key.
func Hex(word string) (uint64, error) {
	return strconv.ParseUint(strings.TrimPrefix(strings.ToLower(word), "0x"), 16, 64)
}

// GUID reads a GUID, which is never zero.
func GUID(word string) (uint64, error) {
	guid, err := Number(word, 0, math.MaxUint64)
	if err == nil && guid == 0 {
		err = errors.New("a GUID cannot be zero")
	}
	return guid, err
}

// Suggest returns `; did you mean "x"?` for the known word nearest to a misspelt one, or "".
func Suggest(word string, known ...string) string {
	if len(word) > maxSuggested {
		return ""
	}
	word = strings.ToLower(word)
	best, least := "", min(len(word)/2, 2)+1
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		// Two edits that include the first letter more often make another word than a slip.
		if d := levenshtein.ComputeDistance(word, lower); d < least && (d < 2 || strings.HasPrefix(lower, word[:1])) {
			best, least = candidate, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

// Unknown is the error for a word that is none of the known ones. It names the nearest, or else all.
func Unknown(what, word string, known ...string) error {
	hint := Suggest(word, known...)
	if hint == "" {
		hint = "; write one of " + strings.Join(known, ", ")
	}
	return fmt.Errorf("unknown %s %s%s", what, Quote(word), hint)
}
