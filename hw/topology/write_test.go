package topology

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func rewritten(t *testing.T, f *Fabric) *Fabric {
	t.Helper()
	var text bytes.Buffer
	if err := f.Write(&text); err != nil {
		t.Fatal(err)
	}
	return mustParse(t, text.String())
}

func TestWriteLosesNothing(t *testing.T) {
	f := mustParse(t, sample(t))
	f.Origin, f.Nodes[0].Description = End{}, "rack #1"
	if diff := cmp.Diff(f, rewritten(t, f)); diff != "" {
		t.Error(diff)
	}
}

func TestWriteSkipsGapsAndStartsAtTheOrigin(t *testing.T) {
	f := mustParse(t, sample(t))
	f.Disconnect(End{2, 1})
	f.Nodes[2] = Node{}
	got := rewritten(t, f)
	if got.Origin != (End{0, 2}) || got.Nodes[0].GUID != 0xb00 || len(got.Nodes) != 2 {
		t.Errorf("origin %v in %+v", got.Origin, got.Nodes)
	}
}

func TestHostileTextStaysText(t *testing.T) {
	f := mustLoad(t, "fattree2:2")
	f.Nodes[0].Description = "x\" lid 9 lmc 1\nCa 1 \"y\"\x1b[2J\xff"
	f.Nodes[1].Name = "a\"[1]\n"
	got := rewritten(t, f)
	if diff := cmp.Diff(cablesOf(f), cablesOf(got)); diff != "" {
		t.Error(diff)
	}
	if leaf := got.Nodes[1]; leaf.Description != "x_ lid 9 lmc 1_Ca 1 _y__[2J_" || leaf.Ports[0].LID != 0 {
		t.Errorf("got %+v", leaf)
	}
}
