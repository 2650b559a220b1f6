package control

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestHealthzFailsOnceTheSweeperIsStuck(t *testing.T) {
	for silence, want := range map[time.Duration]int{0: http.StatusOK, 2 * stuckAfter: http.StatusServiceUnavailable} {
		s, answer := new(Server), httptest.NewRecorder()
		s.asked.Store(new(time.Now().Add(-silence)))
		if s.healthz(answer, nil); answer.Code != want {
			t.Errorf("after %v of silence: %d", silence, answer.Code)
		}
	}
}
