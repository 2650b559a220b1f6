package saved

import (
	"bufio"
	"fmt"
	"io"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
)

// The file is ibnetdiscover's, so that any tool reads its cables. The rest is in comments, with numbers in hexadecimal:
//
//	#@ node GUID
//	#@ answer PORT CLASS ATTRIBUTE MODIFIER STATUS [DATA]
//	#@ lft FIRST-LID PORTS
//	#@ stranger PORT planarized|ordinary [NODEINFO]
const (
	mark      = "#@"
	firstLine = mark + " weft saved fabric"
	version   = 1
	// lftLine is how many entries a line holds.
	lftLine = 4 * mad.LFTBlockSize
)

// Write leaves out the M_Keys, and their protection. No other attribute that is read holds a key.
func (f *Fabric) Write(to io.Writer) error {
	w := bufio.NewWriter(to)
	fmt.Fprintln(w, firstLine, version)
	if err := f.Cables.Write(w); err != nil {
		return err
	}
	fmt.Fprintln(w)
	for i := range f.Nodes {
		n := &f.Nodes[i]
		if f.Cables.Nodes[i].Type == 0 {
			continue
		}
		fmt.Fprintf(w, "%s node %016x\n", mark, f.Cables.Nodes[i].GUID)
		for _, a := range n.Answers {
			if info := mad.PortInfo(a.data()); a.is(mad.AttrPortInfo) {
				info.SetMKey(0)
				info.SetMKeyProtection(0)
				a.Data = Trim(info[:])
			}
			fmt.Fprintf(w, "%s answer %x %x %x %x %x %x\n", mark, a.Port, uint8(a.Class), uint16(a.Attr), a.Modifier, uint16(a.Status), a.Data)
		}
		first := 0
		for entries := range slices.Chunk(n.LFT, lftLine) {
			fmt.Fprintf(w, "%s lft %x %x\n", mark, first, entries)
			first += lftLine
		}
		for _, s := range n.Strangers {
			fmt.Fprintf(w, "%s stranger %x %s %x\n", mark, s.Port, map[bool]string{true: "planarized", false: "ordinary"}[s.Planarized], Trim(s.Info[:]))
		}
	}
	fmt.Fprintln(w, mark, "end")
	return w.Flush()
}
