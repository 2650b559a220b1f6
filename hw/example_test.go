package hw_test

import (
	"fmt"
	"log"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
)

// This asks who is at the other end of the local port's cable. umad.Open and ibsim.Dial return
// transports that work the same way.
func ExampleTransport() {
	design, err := topology.Generate("fattree2:8")
	if err != nil {
		log.Fatal(err)
	}
	fabric, err := sim.New(design, sim.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer fabric.Close()
	port, err := fabric.Attach(design.Origin)
	if err != nil {
		log.Fatal(err)
	}
	defer port.Close()

	request := make(mad.MAD, mad.Size)
	request.Init(mad.ClassDirected, mad.Get, mad.AttrNodeInfo, 0)
	request.SetRoute(string([]byte{port.LocalPort().Number}))
	if err := port.Send([]hw.Packet{{MAD: request, Peer: hw.Address{LID: mad.PermissiveLID}, Timeout: time.Second}}); err != nil {
		log.Fatal(err)
	}
	received := make([]hw.Packet, 1)
	if _, err := port.Receive(received); err != nil || received[0].Lost || received[0].MAD.Check() != nil {
		log.Fatal("no answer: ", err)
	}
	info := (*mad.NodeInfo)(received[0].MAD.Data())
	fmt.Printf("port %d of the %d-port switch %#x\n", info.LocalPort(), info.Ports(), info.GUID())
	// Output: port 1 of the 8-port switch 0x2c90200000010
}
