package hostlist

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{
		"n[1-3,7],login1": "n1 n2 n3 n7 login1",
		"n[08-10]":        "n08 n09 n10",
		"n[8-10]":         "n8 n9 n10",
		"r[1-2]n[1-2]":    "r1n1 r1n2 r2n1 r2n2",
		"n[1-2]-ib":       "n1-ib n2-ib",
		" b, a\n n[3, 1]": "b a n3 n1",
		"":                "",
	} {
		if names, err := Expand(text); err != nil || strings.Join(names, " ") != want {
			t.Errorf("%q gave %q, %v", text, names, err)
		}
	}
	for text, cause := range map[string]string{
		"n[1-2": "partner", "n1]": "partner", "n[[1]]": "neither", "n[]": "neither", "n[a-b]": "neither", "n[3-1]": "does not rise",
		"n[0-999999999999]": "limit", "a[1-300]b[1-300]": "limit", "a[1-65536],b": "limit", strings.Repeat("n", 300): "255 bytes",
	} {
		if _, err := Expand(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestCompressKeepsNamesAndOrder(t *testing.T) {
	if list := Compress(strings.Fields("n08 n09 n10 n3 login m1")); list != "n[08-10,3],login,m1" {
		t.Error(list)
	}
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOf(rapid.StringMatching(`(n|r1n)(0?[089]|1[01])?`)).Draw(t, "names")
		if again, err := Expand(Compress(names)); err != nil || !slices.Equal(again, names) {
			t.Fatalf("%q came back as %q, %v", Compress(names), again, err)
		}
	})
}
