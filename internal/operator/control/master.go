package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/state/shared"
)

// This file leads clients to the master.

const (
	masterPath = "/masterz"
	// apiURLs has where each manager's API is, by its port GUID.
	apiURLs = shared.Kind[string]("api-urls")
)

func (s *Server) masterz(w http.ResponseWriter, _ *http.Request) {
	if s.notMaster() != nil || s.silence() > stuckAfter {
		http.Error(w, "not master", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "master")
}

// notMaster returns nil if this is the manager that clients should call.
func (s *Server) notMaster() error {
	switch state := s.Status.State(); {
	case state.SM != mad.SMMaster && state.Master != 0:
		return s.referTo(api.GUID(state.Master), state.SM)
	case state.SM != mad.SMMaster:
		return refusal(http.StatusServiceUnavailable, "this manager is %v, and knows of no master", state.SM)
	case !s.Shared.Leading():
		return refusal(http.StatusServiceUnavailable, "this manager has no link, or has yet to see whether another has taken over")
	}
	return nil
}

func (s *Server) referTo(guid api.GUID, own mad.SMState) error {
	master, f, where := &api.Master{PortGUID: guid}, s.fabric(), "at port "+guid.String()
	if e, found := f.ByGUID(uint64(guid)); found {
		master.Name = f.PortAt(e).Name
		where += fmt.Sprintf(" of %q", master.Name)
	}
	if master.URL, _ = apiURLs.Get(s.Shared, guid.String()); master.URL != "" {
		where = master.URL + ", " + where
	}
	return statusError{fmt.Errorf("this manager is %v; the master is %s", own, where), http.StatusServiceUnavailable, master}
}

// forClient tells a client of api_listen which failures are worth another try, and where.
func (s *Server) forClient(ctx context.Context, err error) error {
	if _, decided := errors.AsType[statusError](err); decided || err == nil || callerOf(ctx).at != apiListener {
		return err
	}
	if elsewhere := s.notMaster(); elsewhere != nil {
		return fmt.Errorf("%w; %w", err, elsewhere)
	}
	if errors.Is(err, shared.ErrNotMaster) || errors.Is(err, shared.ErrUnavailable) {
		return statusError{error: err, status: http.StatusServiceUnavailable}
	}
	return err
}

func (s *Server) apiURL() string {
	host, _, _ := net.SplitHostPort(s.config().APIListen)
	address, scheme := s.API.Addr().(*net.TCPAddr), "https"
	if address.IP.IsUnspecified() {
		host, _ = os.Hostname()
	}
	if s.certs.settings.Load() == nil {
		scheme = "http"
	}
	return scheme + "://" + net.JoinHostPort(host, fmt.Sprint(address.Port))
}

// advertise leaves this manager's URL where standbys will find it once it is master.
func (s *Server) advertise() {
	if s.Shared.Shared() && s.Status.Wait(s.ctx, func() bool { return s.Status.State().SM == mad.SMMaster }) == nil {
		name, url := api.GUID(s.Status.State().Port.GUID).String(), s.apiURL()
		s.Shared.Note(func(tx *shared.Tx) { apiURLs.Put(tx, name, url) })
	}
}
