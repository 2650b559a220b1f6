package auth

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/text/textfile"
)

var (
	ErrNoCredential = errors.New("give a token from weft ctl token create, as Authorization: Bearer TOKEN or as the password of its name")
	errBadToken     = errors.New("the token is wrong or has been revoked")
)

// Authenticate finds out who has sent a request, and names that for the audit trail. An empty
// Authorization is none, as UFM's clients send it beside a certificate.
func (x *Tokens) Authenticate(r *http.Request, settings *tls.Config) (h *Holder, who string, err error) {
	switch header := r.Header.Get("Authorization"); {
	case header != "":
		if h = x.holderOfToken(header); h == nil {
			return nil, "", errBadToken
		}
		return h, "token " + h.name, nil
	case r.TLS != nil && len(r.TLS.PeerCertificates) > 0:
		if h, err = x.holderOfCertificate(r.TLS.PeerCertificates, settings); err != nil {
			return nil, "", fmt.Errorf("the client certificate is refused: %w", err)
		}
		return h, "certificate " + h.name, nil
	}
	return nil, "", ErrNoCredential
}

// holderOfToken takes "Bearer TOKEN", HTTP's Basic, and the "Basic TOKEN" of UFM's clients.
func (x *Tokens) holderOfToken(header string) *Holder {
	scheme, value := textfile.FirstWord(header)
	if !strings.EqualFold(scheme, "Basic") && !strings.EqualFold(scheme, "Bearer") {
		return nil
	}
	if strings.HasPrefix(value, tokenPrefix) {
		return x.bySecret(value)
	}
	decoded, _ := base64.StdEncoding.DecodeString(value) // what is left of a bad one matches no token
	// A name may hold colons, and a password that comes from a file often ends in a newline.
	pair := strings.TrimSpace(string(decoded))
	colon := strings.LastIndexByte(pair, ':')
	if h := x.bySecret(pair[colon+1:]); h != nil && h.name == pair[:max(colon, 0)] {
		return h
	}
	return nil
}

// holderOfCertificate verifies at each request, since a connection may outlast a certificate or its authority.
func (x *Tokens) holderOfCertificate(chain []*x509.Certificate, settings *tls.Config) (*Holder, error) {
	leaf := chain[0]
	if settings == nil || settings.ClientCAs == nil { // Verify would trust the system's
		return nil, errors.New("api_client_ca is not set")
	}
	options := x509.VerifyOptions{Roots: settings.ClientCAs, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, c := range chain[1:] {
		options.Intermediates.AddCert(c)
	}
	if _, err := leaf.Verify(options); err != nil {
		return nil, err
	}
	names := []string{leaf.Subject.CommonName}
	for _, uri := range leaf.URIs {
		names = append(names, uri.String())
	}
	names = slices.DeleteFunc(append(names, leaf.DNSNames...), func(name string) bool { return name == "" })
	for _, name := range names {
		if h := x.byName(name); h != nil {
			return h, nil
		}
	}
	return nil, fmt.Errorf("no token has any of its names, %.255q; admit it with weft ctl token create NAME", names)
}
