package textfile

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func scan(name string, r io.Reader) (lines []Line, err error) {
	_, err = Each(name, r, MaxSize, Uncommented(func(line Line) error {
		lines = append(lines, line)
		return nil
	}))
	return lines, err
}

func TestScanKeepsLineNumbersAndQuotedSigns(t *testing.T) {
	got, err := scan("f", strings.NewReader("\ufeff# title\r\n\r\n a \"b # c\" # d\r\n\te"))
	want := []Line{{Position{"f", 3}, `a "b # c"`, false}, {Position{"f", 4}, "e", true}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestScanRefusesWhatIsNoPolicyFile(t *testing.T) {
	for want, r := range map[string]io.Reader{
		"f:2: not a text file": strings.NewReader("a\nb\x00c"),
		"limit of 16 MiB":      endless{},
	} {
		if _, err := scan("f", r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNumber(t *testing.T) {
	for word, want := range map[string]uint64{"2": 2, "007": 7, "100": 100, "0x1F": 31, "0X001f": 31} {
		if got, err := Number(word, 2, 100); got != want || err != nil {
			t.Errorf("%s: got %d, %v", word, got, err)
		}
	}
	for word, want := range map[string]string{
		"": "not a number", "-3": "not a number", "1_0": "not a number", "0x": "not a number", "1f": "did you mean 0x1f",
		"010": "octal", "1": "outside 2 to 100", "0x65": "outside 0x2 to 0x64", "99999999999999999999": "outside",
		"\x1b[2J": `"\x1b[2J"`,
	} {
		if _, err := Number(word, 2, 100); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", word, err, want)
		}
	}
}

func TestUnknownSuggestsOnlyNearWords(t *testing.T) {
	for word, want := range map[string]string{
		"limted": `unknown kind "limted"; did you mean "limited"?`,
		"FULL":   `unknown kind "FULL"; did you mean "full"?`,
		"none":   `unknown kind "none"; write one of full, limited`,
	} {
		if got := Unknown("kind", word, "full", "limited").Error(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
