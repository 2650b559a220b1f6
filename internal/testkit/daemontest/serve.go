package daemontest

import (
	"time"

	"github.com/weft-sm/weft/hw/sim/server"
	"github.com/weft-sm/weft/internal/operator/simconsole"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

// Serve lets a lab's clients, such as OpenSM, attach to the fabric until the test ends. It needs the real clock.
func (f *Fabric) Serve(l *lab.Lab) {
	f.t.Helper()
	s, err := server.Listen(f.Fabric, server.Options{Socket: l.Socket, Locate: simconsole.New(f.Fabric, f.Design).Locate, Timeout: time.Second, Retries: 3})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { s.Close() })
}
