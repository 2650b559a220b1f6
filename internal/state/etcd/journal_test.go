package etcd_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/internal/state/etcd"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/testkit/etcdtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, o etcd.Options) *etcd.Journal {
	j, err := etcd.Open(o)
	must(t, err)
	t.Cleanup(j.Close)
	return j
}

func admin(t *testing.T, o etcd.Options) *clientv3.Client {
	security, err := o.TLS()
	must(t, err)
	c, err := clientv3.New(clientv3.Config{Endpoints: o.Endpoints, TLS: security, Logger: zap.NewNop()})
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// reads takes "whole" first if the journal is to be read from its start.
func reads(t *testing.T, j *etcd.Journal, want ...string) {
	t.Helper()
	entries, whole, err := j.Read()
	must(t, err)
	var got []string
	if whole {
		got = append(got, "whole")
	}
	for _, entry := range entries {
		got = append(got, string(entry))
	}
	if strings.Join(got, " ") != strings.Join(want, " ") {
		t.Errorf("read %.20q, want %.20q", got, want)
	}
}

func TestTheJournalInARealEtcd(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.New(t, 1)
	o := etcd.Options{Endpoints: cluster.URLs, Prefix: "/weft"}
	a, b, client := open(t, o), open(t, o), admin(t, o)
	write := func(j *etcd.Journal, entry string, whole bool) { t.Helper(); must(t, j.Write([]byte(entry), whole)) }
	refused := func(j *etcd.Journal, entry string) {
		t.Helper()
		if err := j.Write([]byte(entry), false); !errors.Is(err, shared.ErrMoved) {
			t.Errorf("a writer that was behind got %v", err)
		}
	}
	var long strings.Builder // four times what one request may hold
	for i := 0; long.Len() < 6<<20; i++ {
		fmt.Fprint(&long, i)
	}

	reads(t, a)
	write(a, "1", true)
	refused(b, "x")
	reads(t, b, "whole", "1")
	write(a, long.String(), false)
	write(a, "3", false)
	refused(b, long.String())
	reads(t, b, long.String(), "3")
	reads(t, open(t, etcd.Options{Endpoints: cluster.URLs, Prefix: "/weft/other"}))

	changed := make(chan struct{}, 100)
	a.Watch(func() { changed <- struct{}{} })
	for len(changed) == 0 {
		write(b, "4", true)
	}
	reads(t, a, "whole", "4")
	if keys, err := client.Get(t.Context(), "/weft/", clientv3.WithPrefix()); err != nil || keys.Count != 2 {
		t.Errorf("after a whole entry there are the keys %.99v, %v", keys.Kvs, err)
	}

	// A backup is restored, and then gains as many entries as were lost.
	backup, err := client.Get(t.Context(), "/weft/", clientv3.WithPrefix())
	must(t, err)
	write(a, "5", false)
	for _, kv := range backup.Kvs {
		_, err = client.Put(t.Context(), string(kv.Key), string(kv.Value))
		must(t, err)
	}
	write(b, "6", false)
	refused(a, "x")
	write(b, "7", false)
	reads(t, a, "whole", "4", "6", "7")

	_, err = client.Delete(t.Context(), "/weft/journal/entry/", clientv3.WithPrefix())
	must(t, err)
	if _, _, err := open(t, o).Read(); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("without its entries: %v", err)
	}
	_, err = client.Delete(t.Context(), "/weft/", clientv3.WithPrefix())
	must(t, err)
	refused(a, "x")
	reads(t, a, "whole")

	cluster.Kill(0)
	if _, _, err := open(t, o).Read(); err == nil || !strings.Contains(err.Error(), "connection refused") {
		t.Errorf("with etcd down: %v", err)
	}
}

// certificate writes one that signs itself, for a server and its clients.
func certificate(t *testing.T, name string) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	c := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature, IPAddresses: []net.IP{net.ParseIP(etcdtest.Host)},
	}
	c.Subject.CommonName = name
	der, err := x509.CreateCertificate(rand.Reader, c, c, key.Public(), key)
	must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600))
	return certFile, keyFile
}

func TestCertificatesAndUsers(t *testing.T) {
	t.Parallel()
	cert, key := certificate(t, "nobody")
	stranger, _ := certificate(t, "stranger")
	cluster := etcdtest.New(t, 1, "--cert-file", cert, "--key-file", key, "--trusted-ca-file", cert, "--client-cert-auth", "--bcrypt-cost", "4")
	good := etcd.Options{Endpoints: cluster.URLs, Prefix: "/weft", CACert: cert, Cert: cert, Key: key, User: "weft", Password: "secret"}
	c, ctx := admin(t, good), t.Context()
	check := func(_ any, err error) { t.Helper(); must(t, err) }
	for _, name := range []string{"root", "weft"} {
		check(c.UserAdd(ctx, name, "secret"))
		check(c.RoleAdd(ctx, name))
		check(c.UserGrantRole(ctx, name, name))
	}
	check(c.RoleGrantPermission(ctx, "weft", "/weft/", clientv3.GetPrefixRangeEnd("/weft/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	check(c.AuthEnable(ctx))

	j := open(t, good)
	must(t, j.Write([]byte("1"), true))
	for cause, spoil := range map[string]func(*etcd.Options){
		"invalid user ID or password": func(o *etcd.Options) { o.Password = "guess" },
		"permission denied":           func(o *etcd.Options) { o.Prefix = "/other" },
		"unknown authority":           func(o *etcd.Options) { o.CACert = stranger },
	} {
		o := good
		spoil(&o)
		if _, _, err := open(t, o).Read(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%v does not say %q", err, cause)
		}
	}

	// etcd forgets its tokens when it restarts.
	cluster.Kill(0)
	must(t, cluster.Revive())
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if err := j.Write([]byte("2"), false); err == nil {
			break
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
	reads(t, open(t, good), "whole", "1", "2")
}
