// Package hostlist reads and writes Slurm's lists of hosts, such as gpu[001-064],login1.
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/internal/text/textfile"
)

const (
	// maxNames is more than a subnet can have.
	maxNames = 1 << 16
	maxName  = 255
)

var (
	// An item runs up to a comma or a space that is outside brackets.
	item     = regexp.MustCompile(`(?:\[[^\[\]]*\]|[^,\s])+`)
	span     = regexp.MustCompile(`^\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?$`)
	numbered = regexp.MustCompile(`^(.*?)(\d{1,18})$`)

	errTooMany = fmt.Errorf("makes more than the limit of %d names", maxNames)
)

// Expand returns the names in a list, in its order.
func Expand(text string) (names []string, err error) {
	for _, each := range item.FindAllString(text, -1) {
		more, err := expand(each, maxNames-len(names))
		if err != nil {
			return nil, fmt.Errorf("the hostlist %s %w", textfile.Quote(each), err)
		}
		names = append(names, more...)
	}
	return names, nil
}

func expand(text string, room int) ([]string, error) {
	names := []string{""}
	for text != "" {
		fixed, rest, opens := strings.Cut(text, "[")
		spans, rest, closes := strings.Cut(rest, "]")
		if opens != closes || strings.Contains(fixed, "]") {
			return nil, errors.New("has a bracket without its partner")
		}
		numbers, err := []string{""}, error(nil)
		if opens {
			numbers, err = count(spans)
		}
		if err != nil {
			return nil, err
		}
		if len(names)*len(numbers) > room {
			return nil, errTooMany
		}
		if len(names[0])+len(fixed) > maxName {
			return nil, fmt.Errorf("makes names of more than %d bytes", maxName)
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				longer = append(longer, name+fixed+number)
			}
		}
		names, text = longer, rest
	}
	return names, nil
}

// count spells the numbers between two brackets. A range has the width of its lower bound.
func count(spans string) (numbers []string, err error) {
	for each := range strings.SplitSeq(spans, ",") {
		m := span.FindStringSubmatch(each)
		if m == nil {
			return nil, fmt.Errorf("has %s, which is neither a number nor a range such as 01-16", textfile.Quote(each))
		}
		low, _ := strconv.ParseInt(m[1], 10, 64)
		high, _ := strconv.ParseInt(cmp.Or(m[2], m[1]), 10, 64)
		if high < low {
			return nil, fmt.Errorf("has the range %s, which does not rise", textfile.Quote(each))
		}
		if high-low >= int64(maxNames-len(numbers)) {
			return nil, errTooMany
		}
		for n := low; n <= high; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(m[1]), n))
		}
	}
	return numbers, nil
}

// Compress writes names as a list that Expand turns into the same names, in the same order.
// No name may hold a bracket, a comma or a space.
func Compress(names []string) string {
	var items []string
	for len(names) > 0 {
		stem, digits := split(names[0])
		numbers := []string{digits}
		for digits != "" && len(numbers) < len(names) {
			next, number := split(names[len(numbers)])
			if next != stem || number == "" {
				break
			}
			numbers = append(numbers, number)
		}
		if len(numbers) == 1 {
			items = append(items, names[0])
		} else {
			items = append(items, stem+"["+ranges(numbers)+"]")
		}
		names = names[len(numbers):]
	}
	return strings.Join(items, ",")
}

func split(name string) (stem, digits string) {
	if m := numbered.FindStringSubmatch(name); m != nil {
		return m[1], m[2]
	}
	return name, ""
}

func ranges(numbers []string) string {
	var spans []string
	for len(numbers) > 0 {
		low, _ := strconv.ParseInt(numbers[0], 10, 64)
		length := 1
		for length < len(numbers) && numbers[length] == fmt.Sprintf("%0*d", len(numbers[0]), low+int64(length)) {
			length++
		}
		if spans = append(spans, numbers[0]); length > 1 {
			spans[len(spans)-1] += "-" + numbers[length-1]
		}
		numbers = numbers[length:]
	}
	return strings.Join(spans, ",")
}
