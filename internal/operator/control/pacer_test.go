package control

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A slowReader takes a minute over every write.
type slowReader struct{ *httptest.ResponseRecorder }

func (r slowReader) Write(p []byte) (int, error) {
	time.Sleep(time.Minute)
	return len(p), nil
}

// flood sends 100 requests at once, and counts their answers by status.
func flood(handler http.HandlerFunc) map[int]int {
	paced, answers := newPacer(1).pace(handler), make([]slowReader, 100)
	var clients sync.WaitGroup
	for i := range answers {
		answers[i] = slowReader{httptest.NewRecorder()}
		clients.Go(func() { paced.ServeHTTP(answers[i], httptest.NewRequest(http.MethodGet, "/", nil)) })
	}
	clients.Wait()
	statuses := map[int]int{}
	for _, answer := range answers {
		statuses[answer.Code]++
	}
	return statuses
}

func TestFloodGetsHalfOfOneCore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := flood(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		// Turns begin at 0, 1, 3, 5, 7 and 9 s, each but the first with a rest.
		if want := map[int]int{http.StatusOK: 6, http.StatusServiceUnavailable: 94}; !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestSlowReadersHoldFewLargeAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for size, want := range map[int]int{100: 100, largeAnswer + 1: maxLargeAnswers} {
			body := make([]byte, size)
			if got := flood(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }); got[http.StatusOK] != want {
				t.Errorf("answers of %d bytes: %v, want %d served", size, got, want)
			}
		}
	})
}
