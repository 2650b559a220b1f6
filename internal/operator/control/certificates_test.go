package control_test

import (
	"crypto/x509"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
)

func rewrite(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAClientCertificateStandsForTheTokenOfItsName(t *testing.T) {
	site, foreign := issue(t, nil, "site"), issue(t, nil, "foreign")
	own, authorities := issue(t, site, "sm1"), write(t, "ca.pem", site.certPEM)
	r := start(t, loopbackAPI, "api_tls_cert "+write(t, "both.pem", own.certPEM+own.keyPEM), "api_client_ca "+authorities)
	r.token("cloud")
	r.token("spiffe://site/ic")
	reader := r.token("grafana.site", "--read-only")
	as := func(c *credential) *client { return r.atAPI("", trusting(site, c)) }

	department := issue(t, site, "department", func(c *x509.Certificate) { c.IsCA = true })
	chained := issue(t, department, "cloud")
	as(chained).want(401, getStatus, "", "unknown authority")
	chained.Certificate.Certificate = append(chained.Certificate.Certificate, department.Leaf.Raw)
	cloud := as(chained)
	cloud.want(200, "POST /api/v1/drain?place=S0", "")
	r.sees(r.ctl("log"), "certificate cloud")
	workload := as(issue(t, site, "", func(c *x509.Certificate) { c.URIs = []*url.URL{{Scheme: "spiffe", Host: "site", Path: "/ic"}} }))
	workload.want(200, "POST /api/v1/undrain?place=S0", "")
	as(issue(t, site, "x", func(c *x509.Certificate) { c.DNSNames = []string{"grafana.site"} })).want(403, "POST /api/v1/drain?place=S0", "")
	r.atAPI("Bearer "+reader, trusting(site, nil)).want(200, getStatus, "")
	r.atAPI("Bearer weft_WRONG", trusting(site, chained)).want(401, getStatus, "")
	r.atAPI("Bearer "+reader, nil).want(400, "GET /", "", "HTTPS")
	for cause, c := range map[string]*credential{
		"give a token":      nil,
		"gpu017":            issue(t, site, "gpu017"),
		"unknown authority": issue(t, foreign, "cloud"),
		"expired":           issue(t, site, "cloud", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }),
		"key usage":         issue(t, site, "cloud", func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }),
	} {
		as(c).want(401, getStatus, "", cause)
	}

	// Both take effect on connections that are open.
	r.ctl("token", "revoke", "cloud")
	cloud.want(401, getStatus, "")
	rewrite(t, authorities, foreign.certPEM)
	r.ctl("reload")
	workload.want(401, getStatus, "")
}

func TestCertificatesAreReadAgainAndBadOnesLeaveTheOld(t *testing.T) {
	t.Parallel()
	before, after := issue(t, nil, "before"), issue(t, nil, "after")
	cert, key := write(t, "cert.pem", before.certPEM), write(t, "key.pem", before.keyPEM)
	r := start(t, loopbackAPI, "api_tls_cert "+cert, "api_tls_key "+key)
	rewrite(t, cert, after.certPEM)
	r.awaitFault("api_certificate", 1)
	r.sees(r.ctl("status"), "does not match")
	r.atAPI("", trusting(before, nil)).want(200, "GET /masterz", "")

	rewrite(t, key, after.keyPEM)
	r.awaitFault("api_certificate", 0)
	r.atAPI("", trusting(after, nil)).want(200, "GET /masterz", "")
	r.atAPI("", trusting(before, nil)).want(0, "GET /masterz", "")

	ending := issue(t, nil, "ending", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(5 * time.Minute) })
	rewrite(t, cert, ending.certPEM)
	r.sees(r.fails(2, "reload"), "does not match")
	rewrite(t, key, ending.keyPEM)
	r.ctl("reload")
	r.sees(r.ctl("status"), "is valid only until")
}

func TestTLSIsRequiredExceptOnLoopbackAndItsFilesAreChecked(t *testing.T) {
	own := issue(t, nil, "sm1")
	cert, key := "api_tls_cert "+write(t, "cert.pem", own.certPEM), "api_tls_key "+write(t, "key.pem", own.keyPEM)
	holding := func(text string) string { return "api_listen :8443\napi_tls_cert " + write(t, "file.pem", text) }
	for options, refusal := range map[string]string{
		loopbackAPI: "", "api_listen [::1]:1": "", "api_listen localhost:1": "", "api_listen :8443\n" + cert + "\n" + key: "",
		holding(strings.ReplaceAll("\ufeff"+own.certPEM+"\ufeff"+own.keyPEM, "\n", "\r\n")): "",
		holding("  " + strings.ReplaceAll(own.certPEM+own.keyPEM, "\n", "\r  ")):            "",
		holding(strings.TrimSpace(own.keyPEM) + own.certPEM):                                "",

		"api_listen :8443": "in clear", "api_listen 0.0.0.0:8443": "in clear", "api_listen sm1:8443": "in clear", "api_listen 8443": "HOST:PORT",
		loopbackAPI + "\n" + key: "needs api_tls_cert", loopbackAPI + "\napi_client_ca x": "needs api_tls_cert",
		loopbackAPI + "\napi_tls_cert " + filepath.Join(t.TempDir(), "none"):                                        "no such file",
		loopbackAPI + "\napi_tls_cert " + t.TempDir():                                                               "not a file",
		holding(own.certPEM+own.keyPEM) + "\napi_client_ca " + write(t, "ca.pem", own.keyPEM):                       "holds no certificate",
		holding(own.certPEM + "-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n-----END ENCRYPTED PRIVATE KEY-----\n"): "passphrase",
		holding(own.certPEM): "set api_tls_key", holding(string(own.Leaf.Raw)): "not in PEM", holding(own.keyPEM + own.certPEM[:200]): "cut short",
	} {
		_, err := policy.Load(&config.Flags{File: write(t, "opensm.conf", options+"\n")}, nil)
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%q gave %v, want %q", options, err, refusal)
		}
	}
}
