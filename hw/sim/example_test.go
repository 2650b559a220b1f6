package sim_test

import (
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
)

// Ask the switch at the end of the manager's cable how many ports it has.
func Example() {
	cables, err := topology.Generate("fattree2:8")
	if err != nil {
		log.Fatal(err)
	}
	fabric, err := sim.New(cables, sim.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer fabric.Close()
	transport, err := fabric.Attach(cables.Origin)
	if err != nil {
		log.Fatal(err)
	}

	request := make(mad.MAD, mad.Size)
	request.Init(mad.ClassDirected, mad.Get, mad.AttrNodeInfo, 0)
	request.SetRoute("\x01")
	packets := []hw.Packet{{MAD: request, Peer: hw.Address{LID: mad.PermissiveLID}, Timeout: time.Second}}
	if err := transport.Send(packets); err != nil {
		log.Fatal(err)
	}
	if _, err := transport.Receive(packets); err != nil {
		log.Fatal(err)
	}
	fmt.Println((*mad.NodeInfo)(packets[0].MAD.Data()).Ports(), "ports")
	// Output: 8 ports
}

func BenchmarkSetLFT(b *testing.B) {
	fabric, err := sim.New(testTopology(), sim.Options{})
	must(b, err)
	defer fabric.Close()
	transport, err := fabric.Attach(at(manager, 1))
	must(b, err)
	var requests []hw.Packet
	for i := range uint32(32) {
		requests = append(requests, directed(routes[far], mad.Set, mad.AttrLFT, i))
	}
	responses := make([]hw.Packet, len(requests))
	for b.Loop() {
		must(b, transport.Send(requests))
		_, err := transport.Receive(responses)
		must(b, err)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(requests)), "ns/SMP")
}
