package lft

import "slices"

// patchShare bounds what a row spends on patches: past one block in this many, it is copied whole.
const patchShare = 16

// An Editor makes one new Row from another.
type Editor struct {
	// row is original until the first change.
	row, original *Row
	ownsFlat      bool
}

// Edit starts from the row, cut or extended to a number of blocks.
func (r *Row) Edit(blocks int) *Editor {
	e := &Editor{row: r, original: r}
	if r == nil || r.blocks != blocks {
		e.detach()
		row := e.row
		kept, _ := row.find(blocks)
		row.blocks, row.flat, row.patches = blocks, row.flat[:min(len(row.flat), blocks*blockSize)], row.patches[:kept]
	}
	return e
}

func (e *Editor) detach() {
	e.row = new(Row)
	if e.original != nil {
		*e.row = *e.original
		e.row.patches = append(make([]patch, 0, len(e.row.patches)+1), e.row.patches...)
	}
}

// Port returns a LID's entry as edited so far.
func (e *Editor) Port(lid int) uint8 { return e.row.Port(lid) }

// Set changes a LID's entry. Like SetBlock, it panics if it is to add a route past the end of the row.
func (e *Editor) Set(lid int, port uint8) {
	if e.row.Port(lid) != port {
		e.own(lid / blockSize)[lid%blockSize] = port
	}
}

// SetBlock changes a whole block.
func (e *Editor) SetBlock(number int, entries Block) {
	if *e.row.block(number) != entries {
		*e.own(number) = entries
	}
}

// own returns a block that no other row shares.
func (e *Editor) own(number int) *Block {
	if number >= e.row.blocks {
		panic("lft: a change past the end of the row")
	}
	if e.row == e.original {
		e.detach()
	}
	row := e.row
	block := row.block(number)
	if e.ownsFlat || block != e.original.block(number) {
		return block
	}
	switch i, found := row.find(number); {
	case found:
		row.patches[i].block = new(*block)
	case len(row.patches) > row.blocks/patchShare:
		*row, e.ownsFlat = Row{flat: row.flatten(), blocks: row.blocks}, true
	default:
		word, bit := row.mark(number)
		*word |= bit
		row.patches = slices.Insert(row.patches, i, patch{number, new(*block)})
	}
	return row.block(number)
}

// Row returns the result, which is the original if nothing has changed. Later changes do not affect it.
func (e *Editor) Row() *Row {
	e.original, e.ownsFlat = e.row, false
	return e.row
}
