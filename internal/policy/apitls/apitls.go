// Package apitls reads the certificates of the authenticated API.
package apitls

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// maxFileSize is several times a bundle of all public authorities.
const maxFileSize = 1 << 20

// Files are the contents of api_tls_cert, api_tls_key and api_client_ca. The zero Files is no TLS.
type Files struct{ cert, key, clientCA string }

// Load reads and checks the files. It returns nil where there is no API, or one on loopback without TLS.
func Load(c *config.Config) (*tls.Config, error) {
	files, err := Read(c)
	if err != nil {
		return nil, err
	}
	return files.Parse(c)
}

// Read is the cheap half of Load, which tells whether anything has changed.
func Read(c *config.Config) (f Files, err error) {
	switch {
	case c.APIListen == "":
		return f, nil
	case c.APITLSCert != "":
	case c.APITLSKey != "":
		return f, fmt.Errorf("%s needs api_tls_cert", c.Where("api_tls_key"))
	case c.APIClientCA != "":
		return f, fmt.Errorf("%s needs api_tls_cert", c.Where("api_client_ca"))
	case isLoopback(c.APIListen):
		return f, nil
	default:
		return f, fmt.Errorf("%s: tokens would cross the network in clear; set api_tls_cert and api_tls_key, or listen on 127.0.0.1", c.Where("api_listen"))
	}
	read := func(option, path string) (content string) {
		if path != "" && err == nil {
			if content, err = readPEM(path); err != nil {
				err = fmt.Errorf("%s: %w", c.Where(option), err)
			}
		}
		return content
	}
	f = Files{read("api_tls_cert", c.APITLSCert), read("api_tls_key", c.APITLSKey), read("api_client_ca", c.APIClientCA)}
	return f, err
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func readPEM(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // opening a pipe would wait
		return "", fmt.Errorf("%s is not a file", path)
	}
	var lines strings.Builder
	_, err := textfile.EachIn(path, maxFileSize, func(line textfile.Line) error {
		lines.WriteString(line.Text + "\n")
		return nil
	})
	content := lines.String()
	switch begun := strings.Count(content, "-----BEGIN "); {
	case err != nil:
		return "", err
	case begun == 0:
		return "", fmt.Errorf("%s is not in PEM: it has no line that starts with -----BEGIN", path)
	case begun > strings.Count(content, "-----END "):
		return "", fmt.Errorf("%s is cut short: a line that starts with -----END is missing", path)
	}
	// Joining files leaves byte order marks in the middle, and a first line after the last if that had no end.
	return strings.NewReplacer("\ufeff", "", "----------", "-----\n-----").Replace(content), nil
}

// Parse is the other half. Client certificates are asked for, but left to be verified at each request.
func (f Files) Parse(c *config.Config) (*tls.Config, error) {
	if f.cert == "" {
		return nil, nil
	}
	key := cmp.Or(f.key, f.cert)
	pair, err := tls.X509KeyPair([]byte(f.cert), []byte(key))
	switch {
	case err == nil:
	case strings.Contains(key, "ENCRYPTED PRIVATE KEY") || strings.Contains(key, "4,ENCRYPTED"):
		err = errors.New("its key has a passphrase; remove that with openssl pkey")
	case f.key == "" && !strings.Contains(key, "PRIVATE KEY"):
		err = errors.New("the file holds no private key; set api_tls_key")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %s: %w", c.Where("api_tls_cert"), c.APITLSCert, err)
	}
	settings := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if f.clientCA != "" {
		settings.ClientAuth, settings.ClientCAs = tls.RequestClientCert, x509.NewCertPool()
		if !settings.ClientCAs.AppendCertsFromPEM([]byte(f.clientCA)) {
			return nil, fmt.Errorf("%s: %s holds no certificate", c.Where("api_client_ca"), c.APIClientCA)
		}
	}
	return settings, nil
}
