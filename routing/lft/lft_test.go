package lft_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/routing/lft"
)

func Example() {
	before := lft.New(bytes.Repeat([]byte{1}, 4096))
	edit := before.Edit(before.Blocks())
	edit.Set(200, 7)
	after := edit.Row()
	fmt.Println(before.Port(200), after.Port(200), slices.Collect(after.Differences(before)))
	// Output: 1 7 [3]
}

func resized(entries []byte, blocks int) []byte {
	return slices.Concat(entries, bytes.Repeat([]byte{mad.NoRoute}, blocks*mad.LFTBlockSize))[:blocks*mad.LFTBlockSize]
}

func TestEveryVersionMatchesAPlainCopy(t *testing.T) {
	const mostBlocks = 70
	for seed := range uint64(30) {
		dice := rand.New(rand.NewPCG(seed, 1))
		start := bytes.Repeat([]byte{1, 2, 3}, 1+dice.IntN(1400))
		rows, copies := []*lft.Row{nil, lft.New(start)}, [][]byte{nil, resized(start, (len(start)+63)/64)}
		for range 30 {
			from := max(len(rows)-1-dice.IntN(3), 0)
			blocks := rows[from].Blocks()
			if blocks == 0 || dice.IntN(5) == 0 {
				blocks = 1 + dice.IntN(mostBlocks)
			}
			edit, plain := rows[from].Edit(blocks), resized(copies[from], blocks)
			for range 2 { // an editor goes on after handing out a row
				for range dice.IntN(4) {
					lid, port := dice.IntN(len(plain)), uint8(dice.IntN(3))
					edit.Set(lid, port)
					plain[lid] = port
				}
				rows, copies = append(rows, edit.Row()), append(copies, bytes.Clone(plain))
			}
		}
		for i, row := range rows {
			whole := resized(copies[i], mostBlocks)
			if !bytes.Equal(row.Bytes(), copies[i]) {
				t.Fatalf("seed %d: version %d has other bytes", seed, i)
			}
			for lid, port := range whole {
				if row.Port(lid) != port {
					t.Fatalf("seed %d: version %d sends LID %d to port %d, not %d", seed, i, lid, row.Port(lid), port)
				}
			}
			for j, other := range rows[:i] {
				var want []int
				theirs := resized(copies[j], mostBlocks)
				for number := range mostBlocks {
					if lft.Block(whole[number*64:]) != lft.Block(theirs[number*64:]) {
						want = append(want, number)
					}
				}
				if got := slices.Collect(row.Differences(other)); !slices.Equal(got, want) || other.Equal(row) != (want == nil) {
					t.Fatalf("seed %d: versions %d and %d differ in blocks %v, not %v", seed, i, j, want, got)
				}
			}
		}
	}
}

func TestSmallEditsDoNotCopyTheRow(t *testing.T) {
	const edits = 1000
	row := lft.New(make([]byte, mad.FirstMulticastLID))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range edits {
		edit := row.Edit(row.Blocks())
		edit.Set(i*997%mad.FirstMulticastLID, 5)
		row = edit.Row()
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / edits; each > mad.FirstMulticastLID/10 {
		t.Errorf("each edit takes %d bytes", each)
	}
}
