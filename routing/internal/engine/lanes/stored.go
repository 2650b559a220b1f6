package lanes

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/shape"
	"github.com/weft-sm/weft/routing/internal/graph"
)

// A stored scheme is big-endian: the magic, a header, the axes, the members' GUIDs, their coordinates on each
// axis, the layer of each member with itself and each earlier one in half a byte, the tree, and a CRC-32 of all that.
const (
	magic   = "weftSL"
	version = 1
	// MaxVLs is the most data VLs that a link can have.
	MaxVLs = 15
)

type header struct {
	Version, Base, End, Layers, Axes uint8
	Members, Branches                uint16
}

// Stored is what outlasts a restart.
type Stored struct {
	// Map has no fabric after Decode, until On gives it one.
	Map *Map
	// Tree is a multicast tree that is safe beside the routes. A search might not find one again.
	Tree []Branch
}

// A Branch is a switch's port towards the root of a tree, or 0 at the root.
type Branch struct {
	GUID uint64
	Port uint8
}

var errDamaged = errors.New("the stored SLs are damaged")

// Encode returns the form that Decode reads.
func (stored Stored) Encode() []byte {
	s := &scheme{end: 1}
	if stored.Map != nil {
		s = stored.Map.scheme
	}
	h := header{version, uint8(s.base), uint8(s.end), uint8(s.layers), uint8(len(s.grid.Axes)), uint16(len(s.guids)), uint16(len(stored.Tree))}
	var coordinates []int16
	for _, at := range s.grid.At {
		coordinates = append(coordinates, at[:h.Axes]...)
	}
	layers, pair := make([]uint8, h.layerBytes()), 0
	for a, row := range s.layerOf {
		for _, layer := range row[:a+1] {
			layers[pair/2] |= layer << (pair % 2 * 4)
			pair++
		}
	}
	data := []byte(magic)
	for _, part := range []any{h, s.grid.Axes, s.guids, coordinates, layers, stored.Tree} {
		data, _ = binary.Append(data, binary.BigEndian, part) // all have a fixed size
	}
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

func (h *header) layerBytes() int {
	return int(min(h.Layers, 1)) * (int(h.Members)*(int(h.Members)+1)/2 + 1) / 2
}

func (h *header) valid() bool {
	vls := int(h.End) - int(h.Base)
	switch {
	case h.End > MaxVLs || h.Axes > shape.MaxDimensions || h.Members > graph.MaxLID:
		return false
	case h.Layers > 0:
		return h.Axes == 0 && vls == 1+int(h.Layers)
	case h.Axes > 0:
		return vls > 1
	}
	return h.Members == 0 && (vls > 1 || h.Base == 0 && h.End == 1)
}

// Decode reads what Encode wrote.
func Decode(data []byte) (Stored, error) {
	if !bytes.HasPrefix(data, []byte(magic)) {
		return Stored{}, errors.New("the data are not stored SLs")
	}
	sum := len(data) - crc32.Size
	if sum <= len(magic) || crc32.ChecksumIEEE(data[:sum]) != binary.BigEndian.Uint32(data[sum:]) {
		return Stored{}, errDamaged
	}
	if found := data[len(magic)]; found != version {
		return Stored{}, fmt.Errorf("the stored SLs have format %d, and this release reads only format %d", found, version)
	}
	var h header
	body := bytes.NewReader(data[len(magic):sum])
	err := binary.Read(body, binary.BigEndian, &h)
	if err != nil || !h.valid() || h.layerBytes() > body.Len() {
		return Stored{}, errDamaged
	}
	s := &scheme{base: int(h.Base), end: int(h.End), layers: int(h.Layers), guids: make([]uint64, h.Members)}
	axes, coordinates, layers := make([]shape.Axis, h.Axes), make([]int16, int(h.Members)*int(h.Axes)), make([]uint8, h.layerBytes())
	stored := Stored{Tree: make([]Branch, h.Branches)}
	for _, part := range []any{axes, s.guids, coordinates, layers, stored.Tree} {
		err = errors.Join(err, binary.Read(body, binary.BigEndian, part))
	}
	if err != nil || body.Len() > 0 || !s.readGrid(axes, coordinates) || !s.readLayers(layers) {
		return Stored{}, errDamaged
	}
	if h.End > 1 {
		s.derive()
		stored.Map = &Map{scheme: s}
	}
	return stored, nil
}

func (s *scheme) readGrid(axes []shape.Axis, coordinates []int16) bool {
	if len(axes) == 0 {
		return true
	}
	s.grid = shape.Grid{Axes: axes, At: make([]shape.Point, len(s.guids))}
	for i, coordinate := range coordinates {
		s.grid.At[i/len(axes)][i%len(axes)] = coordinate
		if coordinate < 0 || coordinate >= axes[i%len(axes)].Radix {
			return false
		}
	}
	return !slices.ContainsFunc(axes, func(a shape.Axis) bool { return a.Radix > shape.MaxRadix })
}

func (s *scheme) readLayers(layers []uint8) bool {
	for a, pair := 0, 0; s.layers > 0 && a < len(s.guids); a++ {
		s.layerOf = append(s.layerOf, make([]uint8, len(s.guids)))
		for b := 0; b <= a; b, pair = b+1, pair+1 {
			layer := layers[pair/2] >> (pair % 2 * 4) & 15
			if int(layer) >= s.layers {
				return false
			}
			s.layerOf[a][b], s.layerOf[b][a] = layer, layer
		}
	}
	return true
}
