package etcdtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/internal/testkit/lab"
)

// A Cluster is real etcd members on loopback, with etcd's default limits. They end with their lab.
type Cluster struct {
	// URLs are those for clients.
	URLs []string

	lab     *lab.Lab
	dir     string
	peers   []string
	flags   []string
	members []*lab.Process
}

// New starts a cluster for one test, or skips the test if etcd is not installed.
func New(t testing.TB, size int, flags ...string) *Cluster {
	t.Helper()
	lab.Require(t, "etcd")
	l, err := lab.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	c, err := Start(l, size, flags...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// Start returns once every member serves. With the flag --cert-file they speak https.
func Start(l *lab.Lab, size int, flags ...string) (*Cluster, error) {
	c, scheme := &Cluster{lab: l, dir: filepath.Join(l.Dir, "etcd"), flags: flags, members: make([]*lab.Process, size)}, "http://"
	if slices.Contains(flags, "--cert-file") {
		scheme = "https://"
	}
	addresses, err := freeAddresses(2 * size)
	if err != nil {
		return nil, err
	}
	for i := range size {
		c.URLs, c.peers = append(c.URLs, scheme+addresses[2*i]), append(c.peers, "http://"+addresses[2*i+1])
	}
	return c, c.Revive()
}

// Host is a loopback address for this process's clusters alone, so that no other takes a port while its member is down.
var Host = fmt.Sprintf("127.%d.%d.1", 1+rand.IntN(250), rand.IntN(256))

func freeAddresses(count int) (addresses []string, err error) {
	for range count {
		listener, err := net.Listen("tcp", Host+":0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

// Endpoints is the value of etcd_endpoints.
func (c *Cluster) Endpoints() string { return strings.Join(c.URLs, ",") }

// DataDir holds a member's files.
func (c *Cluster) DataDir(member int) string { return fmt.Sprint(c.dir, member) }

// Revive starts the members that are not running, and waits until all serve.
func (c *Cluster) Revive() (err error) {
	var initial []string
	for i, peer := range c.peers {
		initial = append(initial, fmt.Sprintf("m%d=%s", i, peer))
	}
	for i := 0; i < len(c.members) && err == nil; i++ {
		if c.members[i] == nil {
			c.members[i], err = c.lab.Start(c.lab.Command(context.Background(), "", "etcd", append([]string{
				"--name", fmt.Sprint("m", i), "--data-dir", c.DataDir(i), "--initial-cluster", strings.Join(initial, ","),
				"--listen-client-urls", c.URLs[i], "--advertise-client-urls", c.URLs[i],
				"--listen-peer-urls", c.peers[i], "--initial-advertise-peer-urls", c.peers[i],
			}, c.flags...)...))
		}
	}
	for i := 0; i < len(c.members) && err == nil; i++ {
		err = c.members[i].WaitFor("ready to serve client requests", time.Minute)
	}
	return err
}

// Kill ends a member at once.
func (c *Cluster) Kill(member int) {
	if c.members[member] != nil {
		c.members[member].Kill()
		c.members[member] = nil
	}
}

// Leader returns the member that says that it is. It needs http.
func (c *Cluster) Leader() (member int, _ error) {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	for i, url := range c.URLs {
		response, err := client.Post(url+"/v3/maintenance/status", "application/json", strings.NewReader("{}"))
		if err != nil {
			continue
		}
		var status struct {
			Header struct {
				Member string `json:"member_id"`
			}
			Leader string
		}
		err = json.NewDecoder(response.Body).Decode(&status)
		if response.Body.Close(); err == nil && status.Leader != "" && status.Leader == status.Header.Member {
			return i, nil
		}
	}
	return 0, errors.New("etcd has no leader")
}
