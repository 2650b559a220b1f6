package sa_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// A booting host asks for ClassPortInfo, joins four groups, and then asks for some paths.
const (
	bootJoins = 4
	bootPaths = 16
)

// A stormHost has one request out, like Linux. It does as little as it can, since real hosts take nothing from the manager's cores.
type stormHost struct {
	port      hw.Transport
	step      int
	request   [1]hw.Packet
	broadcast record.Member
	// due is when the request could first have been sent: when the answer before it reached the port.
	due, sent time.Time
}

type stormAnswer struct {
	host    int
	arrived time.Time
	mad     [mad.Size]byte
}

// A storm is every host booting at one instant.
type storm struct {
	*rig
	booting []stormHost
	gids    []record.GID
	lids    []uint16
	answers chan stormAnswer
	// The waits are from due to the answer's arrival, so they include any wait for the goroutine that plays the hosts.
	joinWaits, pathWaits []time.Duration
	repeats              int
}

func newStorm(r *rig) *storm {
	s := &storm{rig: r, booting: make([]stormHost, len(r.hosts)), answers: make(chan stormAnswer, 4*len(r.hosts))}
	for i, at := range r.hosts {
		port, err := r.AttachFunc(at, func(p hw.Packet) {
			if len(p.MAD) < mad.Size || p.MAD.Class() != mad.ClassSA {
				return
			}
			select {
			case s.answers <- stormAnswer{i, time.Now(), [mad.Size]byte(p.MAD)}:
			default: // the host asks again
			}
		})
		r.must(err)
		s.booting[i].port, s.gids, s.lids = port, append(s.gids, r.gid(i)), append(s.lids, r.lid(i))
	}
	return s
}

func (h *stormHost) timeout() time.Duration {
	if h.step > bootJoins {
		return simhost.PathTimeout
	}
	return simhost.JoinTimeout
}

func (s *storm) peer(host int) int {
	return (host + (s.booting[host].step-bootJoins)*len(s.hosts)/(bootPaths+1)) % len(s.hosts)
}

func (s *storm) question(host int) record.Message {
	const key = record.DefaultPKey
	h, member := &s.booting[host], record.Member{}
	mask := record.ToCreate | record.MemberMTU | record.MemberRate | record.MemberHopLimit
	switch h.step {
	case 0:
		return record.NewRequest(mad.Get, record.AttrClassPortInfo, 0, nil)
	case 1:
		*member.MGID(), mask = record.BroadcastGroup(record.LinkScope, key), record.ToJoin|record.MemberPKey
		member.SetPKey(key)
	case 2, 3, bootJoins:
		signature, id := [...]uint16{record.SignatureIPv4, record.SignatureIPv6, record.SignatureIPv6}[h.step-2], uint64(1)
		if h.step == bootJoins {
			id = 0x1ff<<24 | s.guid(host)&0xffffff
		}
		member = h.broadcast.Group()
		*member.MGID() = record.IPoIBGroup(record.LinkScope, signature, key, id)
		member.SetMLID(0)
	default:
		var path record.Path
		*path.SGID(), *path.DGID() = s.gids[host], s.gids[s.peer(host)]
		path.SetPKey(key)
		path.SetCount(1)
		return record.NewRequest(mad.Get, record.AttrPath, byGIDs|record.PathClass|record.PathCount|record.PathPKey, path[:])
	}
	*member.PortGID() = s.gids[host]
	member.SetState(record.JoinFull)
	return record.NewRequest(mad.Set, record.AttrMember, mask, member[:])
}

func (s *storm) ask(host int, due time.Time) {
	h, m := &s.booting[host], s.question(host)
	m.SetTID(uint64(h.step + 1))
	h.due, h.sent = due, due
	h.request[0] = hw.Packet{MAD: m.MAD, Peer: hw.Address{LID: s.lids[0], QP: 1}, Timeout: h.timeout()}
	s.must(h.port.Send(h.request[:]))
}

// take checks an answer and sends the next request. It reports whether the host has finished.
func (s *storm) take(a *stormAnswer) bool {
	h, m := &s.booting[a.host], record.Message{MAD: a.mad[:]}
	if int(uint32(m.TID())) != h.step+1 {
		return false // the answer to a repeat
	}
	if m.Status() != 0 || h.step > bootJoins && (*record.Path)(m.Payload()).DLID() != s.lids[s.peer(a.host)] {
		s.t.Fatalf("request %d of host %d got %x", h.step, a.host, a.mad)
	}
	if h.step == 1 {
		h.broadcast = record.Member(m.Payload())
	}
	if h.step > bootJoins {
		s.pathWaits = append(s.pathWaits, a.arrived.Sub(h.due))
	} else {
		s.joinWaits = append(s.joinWaits, a.arrived.Sub(h.due))
	}
	if h.step++; h.step > bootJoins+bootPaths {
		return true
	}
	s.ask(a.host, a.arrived)
	return false
}

// repeat sends again what has waited a tenth of its timeout, as Linux does.
func (s *storm) repeat(now time.Time) {
	for i := range s.booting {
		h := &s.booting[i]
		if h.step > bootJoins+bootPaths || now.Sub(h.sent) < h.timeout()/10 {
			continue
		}
		if now.Sub(h.due) > 10*h.timeout() {
			s.t.Fatalf("request %d of host %d has no answer", h.step, i)
		}
		h.sent, s.repeats = now, s.repeats+1
		s.must(h.port.Send(h.request[:]))
	}
}

func (s *storm) run() {
	start, ticker := time.Now(), time.NewTicker(10*time.Millisecond)
	defer ticker.Stop()
	for host := range s.booting {
		s.ask(host, start)
	}
	for left := len(s.booting); left > 0; {
		select {
		case a := <-s.answers:
			if s.take(&a) {
				left--
			}
		case <-ticker.C:
			s.repeat(time.Now())
		}
	}
}

// BenchmarkBootStorm fails if any host would have given up on a request.
func BenchmarkBootStorm(b *testing.B) {
	reserveCores(b)
	for b.Loop() {
		r := benchRig(b).up()
		r.daemon.Status.Subnet().Plan.Prepare()
		s, start := newStorm(r), time.Now()
		s.run()
		took := time.Since(start).Seconds()
		slices.Sort(s.joinWaits)
		slices.Sort(s.pathWaits)
		join, path := s.joinWaits[len(s.joinWaits)-1], s.pathWaits[len(s.pathWaits)-1]
		if join > simhost.JoinTimeout || path > simhost.PathTimeout {
			b.Errorf("a join waited %v, and a path %v", join, path)
		}
		r.daemon.Until("a broadcast reaches all other hosts", func() bool { return len(r.receivers(0, s.booting[0].broadcast)) == len(r.hosts)-1 })
		b.ReportMetric(took, "s-all-booted")
		b.ReportMetric(float64(len(s.joinWaits)+len(s.pathWaits))/took, "requests/s")
		b.ReportMetric(float64(s.repeats), "repeats")
		b.ReportMetric(join.Seconds(), "s-slowest-join")
		b.ReportMetric(path.Seconds(), "s-slowest-path")
		b.ReportMetric(s.pathWaits[len(s.pathWaits)/2].Seconds(), "s-median-path")
		r.daemon.Stop()
	}
}
