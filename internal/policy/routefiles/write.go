package routefiles

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/text/plain"
	"github.com/weft-sm/weft/routing"
)

// hostOrderName is the file in which job schedulers look for the order of the hosts.
const hostOrderName = "opensm-ftree-ca-order.dump"

// A dump is routes to describe. Its methods leave errors to the writer's Flush.
type dump struct {
	*topology.Fabric
	tables routing.Tables
	plan   *routing.Plan
}

type dumpFile struct {
	name  string
	write func(*bufio.Writer)
}

// WriteDumps replaces, in a directory, the tables for OpenSM's file engine, the files that ibdmchk reads and
// the host order if the plan has one. It returns their names. ibdmchk wants the multicast dump even if it is empty.
func WriteDumps(dir string, f *topology.Fabric, tables routing.Tables, plan *routing.Plan, multicast func(*bufio.Writer)) (names []string, err error) {
	d := dump{f, tables, plan}
	files := []dumpFile{
		{"opensm-lfts.dump", d.lfts}, {"opensm-subnet.lst", d.cables}, {"opensm.fdbs", d.fdbs},
		{"opensm.mcfdbs", multicast},
	}
	if order := plan.HostOrder(); order != nil {
		files = append(files, hostOrder(order, d.host))
	}
	if plan.VLs() > 1 {
		files = append(files, dumpFile{"opensm-path-sl.dump", d.pathSLs}, dumpFile{"opensm-sl2vl.dump", d.slToVLs})
	}
	for _, file := range files {
		if err := file.replace(dir); err != nil {
			return names, err
		}
		names = append(names, file.name)
	}
	return names, nil
}

// A Host gives the LID of an end port, and its node's description.
type Host func(topology.End) (lid uint16, description string)

// WriteHostOrder replaces the host order in a directory. It does nothing if the plan has none.
func WriteHostOrder(dir string, plan *routing.Plan, host Host) error {
	order := plan.HostOrder()
	if order == nil {
		return nil
	}
	return hostOrder(order, host).replace(dir)
}

// WriteTables writes tables that OpenSM's file engine, and weft's, can load.
func WriteTables(w io.Writer, f *topology.Fabric, tables routing.Tables) error {
	return dumpFile{write: dump{Fabric: f, tables: tables}.lfts}.writeTo(w)
}

func (f dumpFile) writeTo(w io.Writer) error {
	out := bufio.NewWriterSize(w, 1<<16)
	f.write(out)
	return out.Flush()
}

func (f dumpFile) replace(dir string) error {
	file, err := renameio.NewPendingFile(filepath.Join(dir, f.name), renameio.WithTempDir(dir), renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // The error that matters is already being returned.
	if err := f.writeTo(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func (d dump) rows() iter.Seq2[*topology.Node, []byte] {
	return func(yield func(*topology.Node, []byte) bool) {
		for i, row := range d.tables[:min(len(d.tables), len(d.Nodes))] {
			if row != nil && d.Nodes[i].Type == mad.Switch && !yield(&d.Nodes[i], row.Bytes()) {
				return
			}
		}
	}
}

// endPorts yields the ports that have LIDs.
func (d dump) endPorts() iter.Seq2[topology.End, *topology.Port] {
	return func(yield func(topology.End, *topology.Port) bool) {
		for at, port := range d.EndPorts() {
			if port.LID != 0 && !yield(at, port) {
				return
			}
		}
	}
}

// entries writes a line for each LID of a row that has both a route and a format, which it makes by
// putting the port between the format's two halves.
func entries(w *bufio.Writer, row []byte, formats [][2]string) (count int) {
	for lid, port := range row[:min(len(row), len(formats))] {
		if format := &formats[lid]; port != mad.NoRoute && format[0] != "" {
			line := append(w.AvailableBuffer(), format[0]...)
			_, _ = w.Write(append(append(line, '0'+port/100, '0'+port/10%10, '0'+port%10), format[1]...))
			count++
		}
	}
	return count
}

// formats returns, by LID, the text before and after the port.
func (d dump) formats(format func(lid int, node *topology.Node, port *topology.Port) [2]string) [][2]string {
	formats := make([][2]string, mad.MaxUnicastLID+1)
	for at, port := range d.endPorts() {
		for lid := int(port.LID); lid < min(int(port.LID)+1<<port.LMC, len(formats)); lid++ {
			formats[lid] = format(lid, &d.Nodes[at.Node], port)
		}
	}
	return formats
}

var kinds = map[mad.NodeType]struct{ long, short string }{
	mad.Switch: {"Switch", "SW"}, mad.Adapter: {"Channel Adapter", "CA"}, mad.Router: {"Router", "RT"},
}

func (d dump) lfts(w *bufio.Writer) {
	formats := d.formats(func(lid int, node *topology.Node, port *topology.Port) [2]string {
		return [2]string{
			fmt.Sprintf("0x%04x ", lid),
			fmt.Sprintf(" # %s portguid 0x%016x: '%s'\n", kinds[node.Type].long, port.GUID, plain.Text(node.Description)),
		}
	})
	for node, row := range d.rows() {
		fmt.Fprintf(w, "Unicast lids [0-%d] of switch Lid %d guid 0x%016x ('%s'):\n",
			len(row)-1, node.Ports[0].LID, node.GUID, plain.Text(node.Description))
		fmt.Fprintf(w, "%d lids dumped\n", entries(w, row, formats))
	}
}

func (d dump) fdbs(w *bufio.Writer) {
	top := 0
	formats := d.formats(func(lid int, _ *topology.Node, _ *topology.Port) [2]string {
		top = max(top, lid)
		return [2]string{fmt.Sprintf("0x%04X : ", lid), "\n"}
	})
	for node, row := range d.rows() {
		fmt.Fprintf(w, "dump_ucast_routes: Switch 0x%016x\nLID    : Port\n", node.GUID)
		entries(w, row, formats)
		if top > 0 && (top >= len(row) || row[top] == mad.NoRoute) { // or the table would look cut short
			fmt.Fprintf(w, "0x%04X : UNREACHABLE\n", top)
		}
	}
}

func (d dump) cables(w *bufio.Writer) {
	for i, node := range d.Nodes {
		for number, port := range node.Ports {
			if port.Linked() {
				lanes := max(port.Rate.Lanes, 1)
				fmt.Fprintf(w, "%s %s PHY=%dx LOG=ACT SPD=%g\n", d.cableEnd(topology.End{Node: int32(i), Port: uint8(number)}),
					d.cableEnd(port.Peer), lanes, float64(port.Rate.Mbps())/1000/float64(lanes))
			}
		}
	}
}

var withoutBraces = strings.NewReplacer("{", "(", "}", ")")

func (d dump) cableEnd(at topology.End) string {
	node, owner, manager := &d.Nodes[at.Node], at, ""
	if node.Type == mad.Switch {
		owner.Port = 0
	}
	if owner == d.Origin {
		manager = "-SM"
	}
	return fmt.Sprintf("{ %s%s Ports:%02X SystemGUID:%016x NodeGUID:%016x PortGUID:%016x VenID:%06X DevID:%04X Rev:00000000 {%s} LID:%04X PN:%02X }",
		kinds[node.Type].short, manager, len(node.Ports)-1, node.SystemGUID, node.GUID, d.Port(owner).GUID, node.VendorID, node.DeviceID,
		withoutBraces.Replace(plain.Text(node.Description)), d.Port(owner).LID, at.Port)
}

func (d dump) host(at topology.End) (lid uint16, description string) {
	return d.Port(at).LID, d.Nodes[at.Node].Description
}

func hostOrder(order []topology.End, host Host) dumpFile {
	return dumpFile{hostOrderName, func(w *bufio.Writer) {
		for _, at := range order {
			if at.Port == 0 {
				fmt.Fprintln(w, "0xFFFF\tDUMMY")
				continue
			}
			lid, description := host(at)
			fmt.Fprintf(w, "0x%04x\t%s\n", lid, plain.Text(description))
		}
	}}
}

func (d dump) pathSLs(w *bufio.Writer) {
	for from := range d.endPorts() {
		for to, port := range d.endPorts() {
			sl, _ := d.plan.SL(from, to)
			for offset := range 1 << port.LMC {
				fmt.Fprintf(w, "0x%016x %d %d\n", d.Nodes[from.Node].GUID, int(port.LID)+offset, sl)
			}
		}
	}
}

func (d dump) slToVLs(w *bufio.Writer) {
	for i, node := range d.Nodes {
		for in := range node.Ports {
			for out := 1; out < len(node.Ports); out++ {
				table, ok := d.plan.SLToVL(int32(i), uint8(in), uint8(out))
				if !ok {
					continue
				}
				fmt.Fprintf(w, "0x%016x %d %d", node.GUID, in, out)
				for sl := 0; sl < len(table); sl += 2 {
					fmt.Fprintf(w, " 0x%x%x", table[sl], table[sl+1])
				}
				fmt.Fprintln(w)
			}
		}
	}
}
