package topology_test

import (
	"fmt"
	"log"

	"github.com/weft-sm/weft/hw/topology"
)

func Example() {
	fabric, err := topology.Load("fattree2:8")
	if err != nil {
		log.Fatal(err)
	}
	if err := fabric.AssignLIDs(0); err != nil {
		log.Fatal(err)
	}
	port := fabric.Port(fabric.Origin)
	fmt.Printf("%s has LID %d and a %v link to port %d of %s\n", fabric.Nodes[fabric.Origin.Node].Description,
		port.LID, port.Rate, port.Peer.Port, fabric.Nodes[port.Peer.Node].Description)
	// Output: node00000 HCA-1 has LID 1 and a 4xEDR link to port 1 of leaf-0-0
}
