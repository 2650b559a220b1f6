// Package simhost gives the embedded fabric hosts that use the SA as Linux does.
package simhost

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/sa/record"
)

// How long Linux waits. It transmits a request again after each tenth of that.
const (
	JoinTimeout = 3 * time.Second
	PathTimeout = time.Second
	tries       = 10
)

// ErrTimeout means that no try was answered.
var ErrTimeout = errors.New("the SA did not answer")

// A Refusal is an answer with a status.
type Refusal mad.Status

func (r Refusal) Error() string { return fmt.Sprintf("the SA answered with status %#04x", uint16(r)) }

// A Client asks the SA from one port. It is safe for concurrent use.
type Client struct {
	fabric *sim.Fabric
	at     topology.End
	// index is that of its virtual port, or 0.
	index     uint16
	transport hw.Transport
	ended     chan struct{}
	// await returns an answer that comes in time, or else nil.
	await func(answer <-chan mad.MAD, patience time.Duration) mad.MAD

	mu      sync.Mutex
	lastTID uint32
	waiting map[uint32]chan mad.MAD
	notices []record.Notice
}

// Dial attaches a client at an end port.
func Dial(f *sim.Fabric, at topology.End) (*Client, error) { return DialVPort(f, at, 0) }

// DialVPort attaches one at its virtual port with an index above 0.
func DialVPort(f *sim.Fabric, at topology.End, index uint16) (*Client, error) {
	t, err := f.AttachVPort(at, index, nil)
	if err != nil {
		return nil, err
	}
	c := &Client{fabric: f, at: at, index: index, transport: t, ended: make(chan struct{}), waiting: map[uint32]chan mad.MAD{}}
	c.await = func(answer <-chan mad.MAD, patience time.Duration) (m mad.MAD) {
		select {
		case m = <-answer:
		case <-time.After(patience):
		case <-c.ended:
		}
		return m
	}
	go c.read()
	return c, nil
}

// dialFromTask attaches a client that only one of a loop's tasks uses. It ignores Reports.
func dialFromTask(f *sim.Fabric, at topology.End, index uint16, l *loop, t *task.Task) (c *Client, err error) {
	c = &Client{fabric: f, at: at, index: index, waiting: map[uint32]chan mad.MAD{}}
	c.await = func(answer <-chan mad.MAD, patience time.Duration) mad.MAD {
		if l.wait(t, patience, func() bool { return len(answer) > 0 }); len(answer) == 0 {
			return nil
		}
		return <-answer
	}
	c.transport, err = f.AttachVPort(at, index, func(p hw.Packet) {
		if c.deliver(p.MAD) {
			l.wake(t)
		}
	})
	return c, err
}

// Close detaches the client, and fails the requests that wait.
func (c *Client) Close() {
	c.transport.Close()
	<-c.ended
}

// GID is the port's own GID.
func (c *Client) GID() record.GID {
	return record.NewGID(c.fabric.PortInfo(c.at).Prefix(), c.transport.LocalPort().GUID)
}

// Notices returns what Reports have brought so far. Each has been acknowledged.
func (c *Client) Notices() []record.Notice {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.notices)
}

func (c *Client) read() {
	defer close(c.ended)
	for {
		packets := make([]hw.Packet, 1)
		if _, err := c.transport.Receive(packets); err != nil {
			return
		}
		if m := packets[0].MAD; !c.deliver(m) && m.Method() == mad.Report {
			c.mu.Lock()
			c.notices = append(c.notices, record.Notice(record.Message{MAD: m}.Payload()))
			c.mu.Unlock()
			m.Respond(0)
			_ = c.transport.Send(packets) // the SA repeats a Report that is not acknowledged
		}
	}
}

// deliver reports whether a request was waiting for m.
func (c *Client) deliver(m mad.MAD) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.waiting[uint32(m.TID())]
	if answer == nil || !m.Method().IsResponse() {
		return false
	}
	delete(c.waiting, uint32(m.TID()))
	answer <- slices.Clone(m)
	return true
}

// saAddress uses the slot of the default partition, and a GRH with the SA's well-known GUID where one is required, as Linux does.
func (c *Client) saAddress() hw.Address {
	info := c.fabric.PortInfo(c.at)
	port := statusOf(c.fabric, c.at, c.index)
	slot := slices.IndexFunc(port.PKeys, func(key uint16) bool { return key|record.FullMember == record.DefaultPKey })
	address := hw.Address{LID: info.SMLID(), QP: 1, SL: info.SMSL(), PKeyIndex: uint16(max(slot, 0))}
	if port.SharesLID {
		address.GRH = hw.GRH{Present: true, GID: record.NewGID(info.Prefix(), wellKnownSA)}
	}
	return address
}

const wellKnownSA = 0x0200_0000_0000_0002

// statusOf describes a virtual port, or for index 0 the physical port's state and keys.
func statusOf(f *sim.Fabric, at topology.End, index uint16) sim.VPortStatus {
	if index == 0 {
		return sim.VPortStatus{State: f.PortInfo(at).State(), PKeys: f.PKeys(at)}
	}
	for _, v := range f.VPorts(at) {
		if v.Index == index {
			return v
		}
	}
	return sim.VPortStatus{State: mad.Down}
}

// Ask sends a request, and returns the records of its answer, or a Refusal or ErrTimeout.
// A request that already has a transaction ID keeps it, as a retransmission does.
func (c *Client) Ask(request record.Message, timeout time.Duration) ([][]byte, error) {
	answer := make(chan mad.MAD, 1)
	c.mu.Lock()
	if request.TID() == 0 {
		c.lastTID++
		request.SetTID(uint64(c.lastTID))
	}
	tid := uint32(request.TID())
	c.waiting[tid] = answer
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, tid)
	}()
	packets := []hw.Packet{{MAD: request.MAD, Peer: c.saAddress(), Timeout: timeout / tries}}
	for range tries {
		if err := c.transport.Send(packets); err != nil {
			return nil, err
		}
		if m := c.await(answer, timeout/tries); m != nil {
			return records(record.Message{MAD: m})
		}
	}
	return nil, ErrTimeout
}

func records(m record.Message) ([][]byte, error) {
	switch {
	case m.Status() != 0:
		return nil, Refusal(m.Status())
	case m.Stride() == 0:
		return nil, nil
	case m.Method() == mad.GetTableResp || m.Method() == mad.GetMultiResp:
		return slices.Collect(slices.Chunk(m.Payload(), m.Stride())), nil
	}
	return [][]byte{m.Payload()[:m.Stride()]}, nil
}

// one asks for a single record.
func (c *Client) one(method mad.Method, attr mad.Attr, mask record.Mask, rec []byte, timeout time.Duration) error {
	answer, err := c.Ask(record.NewRequest(method, attr, mask, rec), timeout)
	if err != nil {
		return err
	}
	if len(answer) != 1 || len(answer[0]) != len(rec) {
		return fmt.Errorf("the SA's answer is not one record of %d bytes", len(rec))
	}
	copy(rec, answer[0])
	return nil
}

// ClassPortInfo asks what the SA can do.
func (c *Client) ClassPortInfo() (info [72]byte, err error) {
	err = c.one(mad.Get, record.AttrClassPortInfo, 0, info[:], JoinTimeout)
	return info, err
}

// JoinBroadcast joins a partition's broadcast group, which it cannot create.
func (c *Client) JoinBroadcast(pkey uint16) (rec record.Member, err error) {
	*rec.MGID(), *rec.PortGID() = record.BroadcastGroup(record.LinkScope, pkey), c.GID()
	rec.SetPKey(pkey | record.FullMember)
	rec.SetState(record.JoinFull)
	err = c.one(mad.Set, record.AttrMember, record.ToJoin|record.MemberPKey, rec[:], JoinTimeout)
	return rec, err
}

// Join joins or creates a group on the terms of a broadcast group.
func (c *Client) Join(broadcast record.Member, mgid record.GID, state record.JoinState) (record.Member, error) {
	rec := broadcast.Group()
	*rec.MGID(), *rec.PortGID() = mgid, c.GID()
	rec.SetMLID(0)
	rec.SetState(state)
	err := c.one(mad.Set, record.AttrMember, record.ToCreate|record.MemberMTU|record.MemberRate|record.MemberHopLimit, rec[:], JoinTimeout)
	return rec, err
}

// Leave gives up some join states.
func (c *Client) Leave(mgid record.GID, state record.JoinState) error {
	var rec record.Member
	*rec.MGID(), *rec.PortGID() = mgid, c.GID()
	rec.SetState(state)
	return c.one(mad.Delete, record.AttrMember, record.ToJoin, rec[:], JoinTimeout)
}

// Path asks for the way to a GID as IPoIB does.
func (c *Client) Path(to record.GID, pkey uint16) (rec record.Path, err error) {
	*rec.SGID(), *rec.DGID() = c.GID(), to
	rec.SetPKey(pkey | record.FullMember)
	rec.SetCount(1)
	err = c.one(mad.Get, record.AttrPath, record.PathSGID|record.PathDGID|record.PathClass|record.PathCount|record.PathPKey, rec[:], PathTimeout)
	return rec, err
}
