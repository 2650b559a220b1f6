package config

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/text/textfile"
)

// null is how opensm.conf spells a string that is not set.
const null = "(null)"

// A value moves one field to and from its spelling in a file.
type value struct {
	// form stands for the value in a flag's help.
	form   string
	parse  func(string) error
	format func() string
	// instead, if not nil, gives the only sensible meaning of a spelling that parse refuses and OpenSM takes, or "".
	instead func(string) string
}

// orElse names what stands in for a number that is out of range.
func (v *value) orElse(text string) *value {
	v.instead = func(s string) string {
		if _, err := textfile.Number(s, 0, math.MaxUint64); err != nil {
			return ""
		}
		return text
	}
	return v
}

func bind[T any](field *T, form string, parse func(string) (T, error), format func(T) string) *value {
	return &value{
		form: form,
		parse: func(s string) error {
			v, err := parse(s)
			if err == nil {
				*field = v
			}
			return err
		},
		format: func() string { return format(*field) },
	}
}

type integer interface {
	~int | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

func wholeNumber(s string, low, high uint64) (uint64, error) {
	n, err := textfile.Number(s, low, high)
	if err != nil && !strings.ContainsAny(s, "0123456789") {
		err = fmt.Errorf("%w; write it in digits, from %d to %d", err, low, high)
	}
	return n, err
}

func number[T integer](field *T, low, high uint64) *value {
	return bind(field, "N", func(s string) (T, error) {
		n, err := wholeNumber(s, low, high)
		return T(n), err
	}, func(n T) string { return strconv.FormatUint(uint64(n), 10) })
}

// code is a byte that takes the values up to high and those listed.
func code(field *uint8, high uint8, also ...uint8) *value {
	return bind(field, "N", func(s string) (uint8, error) {
		n, err := wholeNumber(s, 0, math.MaxUint8)
		if err == nil && uint8(n) > high && !slices.Contains(also, uint8(n)) {
			err = fmt.Errorf("%d is reserved; write 0 to %d or one of %v", n, high, also)
		}
		return uint8(n), err
	}, func(n uint8) string { return strconv.Itoa(int(n)) })
}

func hex8(field *uint8) *value {
	v := number(field, 0, math.MaxUint8)
	v.format = func() string { return fmt.Sprintf("%#02x", *field) }
	return v
}

const hexForm = "HEX"

func hex64(field *uint64) *value {
	return bind(field, hexForm, func(s string) (uint64, error) { return textfile.Number(s, 0, math.MaxUint64) },
		func(n uint64) string { return fmt.Sprintf("%#016x", n) })
}

func duration(field *time.Duration, unit time.Duration, form string, low uint64) *value {
	return bind(field, form, func(s string) (time.Duration, error) {
		n, err := wholeNumber(s, low, math.MaxInt32)
		return time.Duration(n) * unit, err
	}, func(d time.Duration) string { return strconv.FormatInt(int64(d/unit), 10) })
}

func seconds(field *time.Duration, low uint64) *value {
	return duration(field, time.Second, "SECONDS", low)
}

func milliseconds(field *time.Duration, low uint64) *value {
	return duration(field, time.Millisecond, "MS", low)
}

// maxWindow stands in for OpenSM's unlimited number of outstanding SMPs.
const maxWindow = 4096

func window(field *int) *value {
	return bind(field, "N", func(s string) (int, error) {
		n, err := wholeNumber(s, 0, math.MaxInt32)
		if n == 0 {
			n = maxWindow
		}
		return min(int(n), maxWindow), err
	}, strconv.Itoa)
}

func highLimit(field *int) *value {
	return bind(field, "N", func(s string) (int, error) {
		if s == "-1" {
			return -1, nil
		}
		n, err := wholeNumber(s, 0, math.MaxUint8)
		return int(n), err
	}, strconv.Itoa)
}

func boolean(field *bool) *value {
	v := bind(field, "", func(s string) (bool, error) {
		switch strings.ToUpper(s) {
		case "TRUE":
			return true, nil
		case "FALSE":
			return false, nil
		}
		return false, textfile.Unknown("value", s, "TRUE", "FALSE")
	}, func(on bool) string { return strings.ToUpper(strconv.FormatBool(on)) })
	// To OpenSM all but TRUE is false, which is not what "yes" or "1" means.
	v.instead = func(s string) string {
		if s == "" || !isOff(s) {
			return ""
		}
		return "FALSE"
	}
	return v
}

func text(field *string, form string) *value {
	return bind(field, form, func(s string) (string, error) {
		if s == null {
			s = ""
		}
		return s, nil
	}, orNull)
}

func orNull(s string) string { return cmp.Or(s, null) }

func choice(field *string, words ...string) *value {
	return bind(field, strings.Join(words, "|"), func(s string) (string, error) {
		if word := strings.ToLower(s); slices.Contains(words, word) {
			return word, nil
		}
		return "", textfile.Unknown("value", s, words...)
	}, orNull)
}

func list[T any](field *[]T, limit int, parse func(string) (T, error)) *value {
	v := bind(field, "LIST", func(s string) ([]T, error) {
		if s == null {
			return nil, nil
		}
		var items []T
		for word := range strings.SplitSeq(strings.TrimSuffix(s, ","), ",") {
			item, err := parse(strings.TrimSpace(word))
			if err != nil {
				return nil, err
			}
			items = append(items, item)
			if len(items) > limit {
				return nil, fmt.Errorf("the table holds only %d entries", limit)
			}
		}
		return items, nil
	}, func(items []T) string { return orNull(joined(items, "%v")) })
	v.instead = func(s string) string {
		words := strings.SplitN(s, ",", limit+1)
		return strings.Join(words[:min(len(words), limit)], ",")
	}
	return v
}

func joined[T any](items []T, format string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprintf(format, item)
	}
	return strings.Join(words, ",")
}

// guidList tells a list that is not set, which is nil, from the empty one, which is spelled 0.
func guidList(field *[]uint64) *value {
	return bind(field, "LIST", func(s string) ([]uint64, error) {
		if s == null {
			return nil, nil
		}
		guids := []uint64{}
		if _, err := textfile.Number(s, 0, 0); err == nil {
			return guids, nil
		}
		for _, word := range strings.Fields(strings.ReplaceAll(s, ",", " ")) {
			guid, err := textfile.GUID(word)
			if err != nil {
				return nil, err
			}
			guids = append(guids, guid)
		}
		if len(guids) == 0 {
			return nil, fmt.Errorf("write GUIDs, 0 for none, or %s for any", null)
		}
		return guids, nil
	}, func(guids []uint64) string {
		if guids == nil {
			return null
		}
		return cmp.Or(joined(guids, "%#016x"), "0")
	})
}

func laneList(field *[]uint8) *value {
	return list(field, 16, func(s string) (uint8, error) {
		vl, err := textfile.Number(s, 0, 15)
		return uint8(vl), err
	})
}

func weightList(field *[]Weight) *value { return list(field, 64, parseWeight) }

func (w Weight) String() string { return fmt.Sprintf("%d:%d", w.VL, w.Weight) }

func parseWeight(s string) (Weight, error) {
	n, err := parsePair(s, [2]string{"VL", "weight"}, [2]uint64{14, math.MaxUint8})
	return Weight{uint8(n[0]), uint8(n[1])}, err
}

// parsePair reads two numbers with a colon between them.
func parsePair(s string, names [2]string, limits [2]uint64) (n [2]uint64, err error) {
	left, right, ok := strings.Cut(s, ":")
	if !ok {
		return n, fmt.Errorf("%s is not %s", textfile.Quote(s), strings.ToUpper(names[0]+":"+names[1]))
	}
	for i, word := range []string{left, right} {
		if n[i], err = textfile.Number(strings.TrimSpace(word), 0, limits[i]); err != nil {
			return n, fmt.Errorf("%s %w", names[i], err)
		}
	}
	return n, nil
}

func address(field *string) *value {
	return bind(field, "ADDR", func(s string) (string, error) {
		if s == null || s == "" {
			return "", nil
		}
		if _, port, err := net.SplitHostPort(s); err != nil || port == "" {
			return "", fmt.Errorf("%s is not HOST:PORT", textfile.Quote(s))
		}
		return s, nil
	}, orNull)
}
