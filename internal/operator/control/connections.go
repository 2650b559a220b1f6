package control

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// connections keeps a listener within its limit by closing the one that has been quiet longest,
// so that idle clients never keep out a new one.
type connections struct {
	limit int

	mu    sync.Mutex
	byAge list.List
	// open has nil for a connection that is spared.
	open map[net.Conn]*list.Element
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, open: map[net.Conn]*list.Element{}}
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.remove(conn); state == http.StateNew || known && state != http.StateClosed {
		c.open[conn] = c.byAge.PushBack(conn)
	}
	if len(c.open) > c.limit && c.byAge.Len() > 0 {
		oldest := c.byAge.Front().Value.(net.Conn)
		c.remove(oldest)
		if secure, ok := oldest.(*tls.Conn); ok { // closing that would wait to say goodbye
			oldest = secure.NetConn()
		}
		oldest.Close()
	}
}

// spare keeps a connection open until its request has been answered.
func (c *connections) spare(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.remove(conn) {
		c.open[conn] = nil
	}
}

func (c *connections) remove(conn net.Conn) (known bool) {
	place, known := c.open[conn]
	if place != nil {
		c.byAge.Remove(place)
	}
	delete(c.open, conn)
	return known
}
