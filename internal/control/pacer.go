package control

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"time"
)

// longestQueue is how long a request waits for its turn.
const longestQueue = 10 * time.Second

var errBusy = errors.New("too many requests are waiting; try again")

// A pacer gives the network's requests half a core at most, whatever they ask for and however
// many they are: it runs one at a time, and then rests for as long as that one took.
type pacer chan time.Time

func newPacer() pacer {
	p := make(pacer, 1)
	p <- time.Time{}
	return p
}

func (p pacer) pace(r route) route {
	return func(ctx context.Context, q url.Values) (any, error) {
		select {
		case rested := <-p:
			time.Sleep(time.Until(rested))
		case <-time.After(longestQueue):
			return nil, errBusy
		case <-ctx.Done():
			return nil, errBusy
		}
		began := time.Now()
		defer func() { p <- time.Now().Add(time.Since(began)) }()
		answer, err := r(ctx, q)
		if err != nil {
			return nil, err
		}
		// Encoding is part of the work; waiting for the client to read is not.
		encoded, err := json.Marshal(answer)
		return encodedJSON(encoded), err
	}
}

// encodedJSON is an answer that is ready to send.
type encodedJSON []byte
