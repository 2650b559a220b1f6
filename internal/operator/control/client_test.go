package control_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
)

const loopbackAPI = "api_listen 127.0.0.1:0"

// A client calls the API, and holds every answer against the OpenAPI file. It follows no redirect.
type client struct {
	*rig
	base      string
	header    http.Header
	transport *http.Transport
}

func (r *rig) newClient(base string, transport *http.Transport) *client {
	r.t.Cleanup(transport.CloseIdleConnections)
	return &client{r, base, http.Header{"Content-Type": {"application/json"}}, transport}
}

func (r *rig) atSocket() *client {
	return r.newClient("http://weft", &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return api.Dial(ctx, r.dir) }})
}

// atAPI speaks TLS unless settings is nil.
func (r *rig) atAPI(authorization string, settings *tls.Config) *client {
	scheme := map[bool]string{true: "http://", false: "https://"}[settings == nil]
	c := r.newClient(scheme+r.server.API.Addr().String(), &http.Transport{TLSClientConfig: settings})
	c.header.Set("Authorization", authorization)
	return c
}

func (r *rig) token(args ...string) string {
	r.t.Helper()
	return strings.TrimSuffix(r.ctl(append([]string{"token", "create"}, args...)...), "\n")
}

func basic(name, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))
}

// do takes a line such as "GET /masterz". A request that gets no answer has status 0.
func (c *client) do(line, body string) (status int, answer string) {
	c.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.base+path, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	request.Header = c.header.Clone()
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	conforms(c.t, request, body, response, content)
	return response.StatusCode, string(content)
}

// want fails the test unless an answer has a status, and holds every part.
func (c *client) want(status int, line, body string, parts ...string) string {
	c.t.Helper()
	got, answer := c.do(line, body)
	if got != status {
		c.t.Errorf("%s %.200s: %d %.500s, want %d", line, body, got, answer, status)
	}
	c.sees(answer, parts...)
	return answer
}

// A credential is a certificate and its key.
type credential struct {
	tls.Certificate
	certPEM, keyPEM string
}

// issue makes an authority if there is no issuer.
func issue(t *testing.T, issuer *credential, name string, edits ...func(*x509.Certificate)) *credential {
	t.Helper()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	c := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: issuer == nil, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	for _, edit := range edits {
		edit(c)
	}
	parent, signer := c, any(key)
	if issuer != nil {
		parent, signer = issuer.Leaf, issuer.PrivateKey
	}
	der, err := x509.CreateCertificate(rand.Reader, c, parent, key.Public(), signer)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, _ := x509.MarshalPKCS8PrivateKey(key)
	certPEM, keyPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		t.Fatal(err)
	}
	return &credential{pair, string(certPEM), string(keyPEM)}
}

// trusting returns a client's settings, which show its own credential, if any, whatever the server asks for.
func trusting(authority, own *credential) *tls.Config {
	settings := &tls.Config{RootCAs: x509.NewCertPool()}
	settings.RootCAs.AddCert(authority.Leaf)
	if own != nil {
		settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own.Certificate, nil }
	}
	return settings
}
