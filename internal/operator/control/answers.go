package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/text/exit"
)

// A statusError is answered with a status of its own.
type statusError struct {
	error
	status int
	// master is named by a manager that is not master.
	master *api.Master
}

func (e statusError) Unwrap() error { return e.error }

func refusal(status int, format string, args ...any) error {
	return statusError{error: fmt.Errorf(format, args...), status: status}
}

var errLargeBody = refusal(http.StatusRequestEntityTooLarge, "only a change has a body, of at most %d MiB; the open listener takes none", maxBodyBytes>>20)

func (r route) reply(w http.ResponseWriter, answer any, err error) {
	if err != nil {
		fail(w, err)
		return
	}
	if v := reflect.ValueOf(answer); v.Kind() == reflect.Slice && v.IsNil() {
		answer = []any{}
	}
	if r.ufm == "" {
		respond(w, http.StatusOK, answer)
		return
	}
	// UFM's clients compare the whole answer with "{}", so no newline may follow.
	content, _ := json.Marshal(answer) // it holds only text and numbers
	startJSON(w, http.StatusOK)
	_, _ = w.Write(content) // fails only when the client has gone
}

func fail(w http.ResponseWriter, err error) {
	status, failure := http.StatusConflict, api.Failure{Error: err.Error()}
	if own, ok := errors.AsType[statusError](err); ok {
		status, failure.Master = own.status, own.master
	} else if exit.Status(err) == 2 {
		status = http.StatusBadRequest
	}
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="weft"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	respond(w, status, failure)
}

func respond(w http.ResponseWriter, status int, answer any) {
	startJSON(w, status)
	_ = json.NewEncoder(w).Encode(answer) // fails only when the client has gone
}

func startJSON(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	startAnswer(w, status)
}

// startAnswer starts the client's time to read, since a command may take as long as it needs.
func startAnswer(w http.ResponseWriter, status int) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	w.WriteHeader(status)
}
