package control

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/auth"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/sharedtest"
)

func TestEachTokenHasARateOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Server{Daemon: Daemon{Shared: sharedtest.Memory(), Status: status.New(zap.NewNop(), metrics.New())}}
		s.tokens = auth.Open(s.Shared)
		s.Shared.Lead()
		s.Status.Update(func(state *status.State) { state.SM = mad.SMMaster })
		client := func(name string) (admitted func() int) {
			created, err := s.createToken(context.Background(), map[string][]string{"name": {name}})
			if err != nil {
				t.Fatal(err)
			}
			request := httptest.NewRequest(http.MethodGet, "/", nil)
			request.Header.Set("Authorization", "Bearer "+created.Token)
			return func() int {
				for count := range 10_000 {
					if _, err := (&gate{Server: s}).admit(request); err != nil {
						if refused, _ := errors.AsType[statusError](err); refused.status != http.StatusTooManyRequests {
							t.Error(err)
						}
						return count
					}
				}
				return -1
			}
		}
		greedy, other := client("greedy"), client("other")
		first, others := greedy(), other()
		time.Sleep(time.Second)
		if next := greedy(); first != 4000 || others != 4000 || next != 2000 {
			t.Errorf("at once %d and %d requests passed, and a second later %d", first, others, next)
		}
	})
}
