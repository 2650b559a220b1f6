package routing_test

import (
	"fmt"
	"log"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing"
)

func Example() {
	fabric, err := topology.Generate("fattree3:8")
	if err != nil {
		log.Fatal(err)
	}
	if err := fabric.AssignLIDs(0); err != nil {
		log.Fatal(err)
	}
	router, err := routing.NewRouter(routing.Options{})
	if err != nil {
		log.Fatal(err)
	}
	plan, err := router.Plan(fabric)
	if err != nil {
		log.Fatal(err)
	}
	tables := plan.Tables()
	if verdict := plan.Verify(tables); verdict.Refusal != nil {
		log.Fatal(verdict.Refusal)
	}
	quality, err := plan.Measure(tables)
	if err != nil {
		log.Fatal(err)
	}
	leaf := fabric.Port(fabric.Origin).Peer.Node
	fmt.Println("engine:", plan.Engine())
	fmt.Printf("ports of LIDs 1 to 8 on the first leaf: %d\n", tables[leaf].Bytes()[1:9])
	fmt.Println("routes on the busiest link:", quality.MaxLinkLoad)
	// Output:
	// engine: ftree
	// ports of LIDs 1 to 8 on the first leaf: [1 2 3 4 5 6 7 8]
	// routes on the busiest link: 124
}
