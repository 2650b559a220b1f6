package control

import (
	"bytes"
	"net/http"
	"time"
)

const (
	// longestQueue is how long a request waits for its turn.
	longestQueue = 10 * time.Second
	// longestRest keeps a client that read a streamed answer slowly from holding up the next.
	longestRest = 3 * time.Second
	// Few clients at a time may keep a large answer in memory while they read it.
	largeAnswer     = 1 << 20
	maxLargeAnswers = 2
)

// A pacer gives the network's requests half a core at most, whatever they ask for and however
// many they are: it runs one at a time, and then rests for as long as that one took.
type pacer struct {
	// turn holds the end of the rest while no request is running.
	turn  chan time.Time
	large chan struct{}
}

// newPacer takes how many requests may run at once, each with half a core.
func newPacer(places int) *pacer {
	p := &pacer{turn: make(chan time.Time, places), large: make(chan struct{}, maxLargeAnswers)}
	for range places {
		p.turn <- time.Time{}
	}
	return p
}

func (p *pacer) pace(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The answer is sent after the turn has ended, so a slow reader holds up nobody.
		answer := &heldAnswer{ResponseWriter: w, status: http.StatusOK}
		if !p.inTurn(r, func() { next.ServeHTTP(answer, r) }) {
			refuse(w)
			return
		}
		if answer.body.Len() > largeAnswer {
			select {
			case p.large <- struct{}{}:
				defer func() { <-p.large }()
			default:
				refuse(w)
				return
			}
		}
		startAnswer(w, answer.status)
		_, _ = answer.body.WriteTo(w) // fails only when the client has gone
	})
}

func (p *pacer) inTurn(r *http.Request, work func()) bool {
	select {
	case rested := <-p.turn:
		time.Sleep(min(time.Until(rested), longestRest))
	case <-time.After(longestQueue):
		return false
	case <-r.Context().Done():
		return false
	}
	began := time.Now()
	defer func() { p.turn <- time.Now().Add(time.Since(began)) }()
	work()
	return true
}

func refuse(w http.ResponseWriter) {
	fail(w, refusal(http.StatusServiceUnavailable, "too many requests are being served; try again"))
}

type heldAnswer struct {
	http.ResponseWriter
	status int
	body   bytes.Buffer
}

func (a *heldAnswer) WriteHeader(status int)      { a.status = status }
func (a *heldAnswer) Write(p []byte) (int, error) { return a.body.Write(p) }
