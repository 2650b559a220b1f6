package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
)

const (
	window = 64
	// mostSilences is how many rounds of retries in a row may go unanswered.
	mostSilences = 30
)

var errSilent = errors.New("no answer")

// A probe asks the fabric and the SA at a fixed window, with none of the daemon's pacing,
// so that it finds the most that they can do.
type probe struct {
	transport hw.Transport
	// arrived and spare pass two buffers back and forth between the reader and ask.
	arrived, spare chan []hw.Packet
	// patience is how long it waits before it asks again.
	patience time.Duration
	serial   uint32
}

func newProbe(t hw.Transport) *probe {
	p := &probe{transport: t, arrived: make(chan []hw.Packet, 2), spare: make(chan []hw.Packet, 2), patience: time.Second}
	for range cap(p.spare) {
		p.spare <- make([]hw.Packet, 2*window)
	}
	go func() {
		defer close(p.arrived)
		for buffer := range p.spare {
			count, err := t.Receive(buffer[:cap(buffer)])
			if err != nil {
				return
			}
			p.arrived <- buffer[:count]
		}
	}()
	return p
}

func (p *probe) close() error {
	close(p.spare)
	return p.transport.Close()
}

// ask sends count requests, and passes on each answer. build may be called again for a retry.
func (p *probe) ask(count int, build func(i int, packet *hw.Packet), take func(i int, answer mad.MAD)) error {
	base, waiting := p.serial, make(map[int]bool, window)
	p.serial += uint32(count)
	batch := make([]hw.Packet, 0, min(count, window))
	add := func(i int) {
		batch = batch[:len(batch)+1]
		packet := &batch[len(batch)-1]
		if packet.MAD == nil {
			packet.MAD = make(mad.MAD, mad.Size)
		}
		build(i, packet)
		packet.MAD.SetTID(uint64(base + uint32(i)))
		packet.Timeout, waiting[i] = p.patience, true
	}
	timer := time.NewTimer(p.patience)
	defer timer.Stop()
	for next, silences := 0, 0; next < count || len(waiting) > 0; {
		for ; next < count && len(waiting) < window; next++ {
			add(next)
		}
		if err := p.transport.Send(batch); err != nil {
			return err
		}
		batch = batch[:0]
		select {
		case packets, open := <-p.arrived:
			if !open {
				return hw.ErrGone
			}
			for _, packet := range packets {
				i := int(uint32(packet.MAD.TID()) - base)
				if packet.Lost || !waiting[i] || !packet.MAD.Method().IsResponse() {
					continue
				}
				if status := packet.MAD.Status(); status != 0 {
					p.spare <- packets
					return fmt.Errorf("attribute %#x was refused with status %#x", uint16(packet.MAD.Attr()), uint16(status))
				}
				delete(waiting, i)
				take(i, packet.MAD)
				silences = 0
				timer.Reset(p.patience)
			}
			p.spare <- packets
		case <-timer.C:
			silences++
			if silences == mostSilences {
				return errSilent
			}
			for i := range waiting {
				add(i)
			}
			timer.Reset(p.patience)
		}
	}
	return nil
}

// steadily sends a request at each pace, whether or not the last has been answered, as separate hosts
// would. It returns each one's wait in seconds from when it was due, and fails if one gets no answer.
func (p *probe) steadily(pace time.Duration, goOn func() bool, build func(i int, packet *hw.Packet)) (waits []float64, err error) {
	due := map[uint32]time.Time{}
	for next := time.Now(); goOn() || len(due) > 0; {
		var tick <-chan time.Time
		if goOn() {
			tick = time.After(time.Until(next))
		}
		select {
		case <-tick:
			packet := hw.Packet{Timeout: p.patience}
			build(int(p.serial), &packet)
			packet.MAD.SetTID(uint64(p.serial))
			due[p.serial], next = next, next.Add(pace)
			p.serial++
			if err := p.transport.Send([]hw.Packet{packet}); err != nil {
				return nil, err
			}
		case packets, open := <-p.arrived:
			if !open {
				return nil, hw.ErrGone
			}
			for _, packet := range packets {
				if since, asked := due[uint32(packet.MAD.TID())]; asked && !packet.Lost && packet.MAD.Status() == 0 {
					waits = append(waits, time.Since(since).Seconds())
					delete(due, uint32(packet.MAD.TID()))
				}
			}
			p.spare <- packets
		case <-time.After(p.patience):
			return nil, errSilent
		}
	}
	return waits, nil
}

// rate returns how many requests are answered in a second.
func (p *probe) rate(count int, build func(i int, packet *hw.Packet)) (float64, error) {
	start := time.Now()
	err := p.ask(count, build, func(int, mad.MAD) {})
	return float64(count) / time.Since(start).Seconds(), err
}

func get(packet *hw.Packet, route subnet.Route, attr mad.Attr, modifier int) {
	packet.MAD.Init(mad.ClassDirected, mad.Get, attr, uint32(modifier))
	packet.MAD.SetRoute(string(route))
	packet.Peer = hw.Address{LID: mad.PermissiveLID}
}

func getPath(packet *hw.Packet, sa, from, to uint16) {
	var path record.Path
	path.SetSLID(from)
	path.SetDLID(to)
	packet.MAD = record.NewRequest(mad.Get, record.AttrPath, record.PathSLID|record.PathDLID, path[:]).MAD
	packet.Peer = hw.Address{LID: sa, QP: 1}
}
