package actors

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-sm/weft/internal/telemetry/metrics"
)

func TestMailboxIsMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := metrics.New()
		system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
		pid := system.Root.Spawn(measuredProps(m, "worker", "one", func() actor.Actor {
			return actor.ReceiveFunc(func(c actor.Context) {
				switch message := c.Message().(type) {
				case time.Duration:
					time.Sleep(message)
				case string:
					panic(message)
				}
			})
		}))
		for _, message := range []any{time.Second, "fail", time.Second} {
			system.Root.Send(pid, message)
		}
		synctest.Wait()
		if actors, depth := m.Depth("worker"); actors != 1 || depth != 2 {
			t.Errorf("while the first message is handled: %d actors, depth %d", actors, depth)
		}
		time.Sleep(time.Minute)
		want := metrics.Actor{Name: "one", Messages: 3, Wait: 2 * time.Second, Busy: 2 * time.Second}
		if got := m.Busiest("worker", 5); len(got) != 1 || got[0] != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		if err := system.Root.StopFuture(pid).Wait(); err != nil {
			t.Fatal(err)
		}
		if actors, _ := m.Depth("worker"); actors != 0 {
			t.Errorf("%d actors after the stop", actors)
		}
		if u := m.Usage().Actors["worker"]; u.Restarts != 1 || u.Handling.Count != 3 || u.Wait.Sum != 2*time.Second {
			t.Errorf("the kind's totals are %+v", u)
		}
	})
}
