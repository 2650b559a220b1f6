// Package export writes a fabric in the formats of other programs: Slurm's topology.conf, OpenSM's dump and
// counter files, and infiniband_exporter's metrics.
package export

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/policy/routefiles"
)

// WriteDumps replaces OpenSM's dump files in a directory, and returns their names.
func WriteDumps(f *inspect.Fabric, dir string) ([]string, error) {
	if f.Plan == nil {
		return nil, errors.New("this manager has not routed the fabric")
	}
	return routefiles.WriteDumps(dir, f.Named(), f.Tables, f.Plan, func(w *bufio.Writer) { writeMFTs(f, w) })
}

func writeMFTs(f *inspect.Fabric, w *bufio.Writer) {
	for _, sw := range f.SwitchesByGUID() {
		heading := fmt.Sprintf("\nSwitch %v\nLID    : Out Port(s)\n", f.Node(sw).GUID)
		for number, block := range f.Status.MFT(sw) {
			for i := 0; block != nil && i < len(block); i++ {
				ports := block.Ports(i)
				if len(ports) == 0 {
					continue
				}
				fmt.Fprintf(w, "%s0x%04X :", heading, mad.FirstMulticastLID+number*len(block)+i)
				for _, port := range ports {
					fmt.Fprintf(w, " 0x%03X ", port)
				}
				fmt.Fprintln(w)
				heading = ""
			}
		}
	}
}
