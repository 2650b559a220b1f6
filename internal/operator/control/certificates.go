package control

import (
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-sm/weft/internal/policy/apitls"
	"github.com/weft-sm/weft/internal/subnet"
)

const certificatePoll = time.Second

// certificates are those of the authenticated API.
type certificates struct {
	// settings is nil without TLS.
	settings atomic.Pointer[tls.Config]

	mu      sync.Mutex
	files   apitls.Files
	problem string
}

func (s *Server) watchCertificates() {
	for {
		select {
		case <-time.After(certificatePoll):
			s.refreshCertificates()
		case <-s.ctx.Done():
			return
		}
	}
}

// refreshCertificates keeps the last good ones while the files are bad, as between the writes of a certificate and its key.
func (s *Server) refreshCertificates() {
	c := &s.certs
	c.mu.Lock()
	defer c.mu.Unlock()
	problem := ""
	if err := s.loadCertificates(); err != nil {
		problem = "the API keeps the certificates that it has: " + err.Error()
	} else if settings := c.settings.Load(); settings != nil {
		problem = expiry(settings)
	}
	if problem == c.problem {
		return
	}
	var faults []subnet.Fault
	if c.problem = problem; problem != "" {
		faults = []subnet.Fault{{Kind: "api_certificate", Message: problem}}
	}
	s.Status.SetFaults("the API's certificates", faults)
}

func (s *Server) loadCertificates() error {
	cfg, c := s.config(), &s.certs
	files, err := apitls.Read(cfg)
	if err != nil || files == c.files {
		return err
	}
	settings, err := files.Parse(cfg)
	if err != nil {
		return err
	}
	if c.files = files; c.settings.Swap(settings) != nil {
		s.log.Info("the API's certificates have been read again")
	}
	return nil
}

// expiry speaks up in the last tenth of a certificate's life, by when whatever renews it should have, or its last two weeks.
func expiry(settings *tls.Config) string {
	leaf := settings.Certificates[0].Leaf
	if time.Until(leaf.NotAfter) > min(leaf.NotAfter.Sub(leaf.NotBefore)/10, 14*24*time.Hour) {
		return ""
	}
	return fmt.Sprintf("api_tls_cert is valid only until %s; replace the file", leaf.NotAfter.Format(time.RFC3339))
}

// A secureListener gives each connection the certificates of the moment.
type secureListener struct {
	net.Listener
	certs *certificates
}

func (l secureListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		switch settings := l.certs.settings.Load(); {
		case err != nil:
			return nil, err
		case settings != nil:
			return tls.Server(conn, settings), nil
		case conn.LocalAddr().(*net.TCPAddr).IP.IsLoopback():
			return conn, nil
		}
		conn.Close() // the files have gone since they were checked
	}
}
