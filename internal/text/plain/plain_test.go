package plain

import "testing"

func TestText(t *testing.T) {
	for in, want := range map[string]string{
		`nœud "1" <b> \ '`: `nœud "1" <b> \ '`,
		"a\nb\r\t":         `a\nb\r\t`,
		"\x1b[2J\u009b":    `\x1b[2J\u009b`,
		"\xff\x00\u202e":   `\xff\x00\u202e`,
	} {
		if got := Text(in); got != want || Text(got) != got {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
}
