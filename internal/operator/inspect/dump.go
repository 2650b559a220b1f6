package inspect

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/routefiles"
)

// WriteDumps replaces OpenSM's dump files in a directory, and returns their names.
func (f *Fabric) WriteDumps(dir string) ([]string, error) {
	if f.Plan == nil {
		return nil, errors.New("this manager has not routed the fabric")
	}
	names, err := routefiles.WriteDumps(dir, f.Named(), f.Tables, f.Plan)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	for _, sw := range f.switchesByGUID() {
		heading := fmt.Sprintf("\nSwitch %v\nLID    : Out Port(s)\n", f.guid(sw))
		for number, block := range f.mft(sw) {
			for i := 0; block != nil && i < len(block); i++ {
				ports := block.Ports(i)
				if len(ports) == 0 {
					continue
				}
				fmt.Fprintf(&text, "%s0x%04X :", heading, mad.FirstMulticastLID+number*len(block)+i)
				for _, port := range ports {
					fmt.Fprintf(&text, " 0x%03X ", port)
				}
				text.WriteByte('\n')
				heading = ""
			}
		}
	}
	return names, renameio.WriteFile(filepath.Join(dir, "opensm.mcfdbs"), text.Bytes(), 0o644, renameio.WithTempDir(dir))
}
