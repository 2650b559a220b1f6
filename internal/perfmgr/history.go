package perfmgr

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/weft-sm/weft/internal/telemetry/history"
)

// A record of history.Errors is a port's number, and then as varints the milliseconds since the poll before,
// the Set of counters that rose, and each rise. One of history.Traffic is, for each port of a node, its number
// and the upper halves of five float32: the seconds that the sample covers, and the Rates.

// trafficReach is how far back the history of rates goes at least. On a large fabric, a sample covers several polls.
const trafficReach = 48 * time.Hour

const (
	sampleSize = 1 + 5*2
	// mostSamples bounds those that one question reads. At the default pace of polls they cover a year.
	mostSamples = 1 << 18
)

// A Rise is what a port's error counters gained in the Span before a Time.
type Rise struct {
	GUID uint64
	Port uint8
	Time time.Time
	Span time.Duration
	Values
}

// A Sample is a port's mean rates in the Span before a Time, to about one part in 250.
type Sample struct {
	Time time.Time
	Span time.Duration
	Rates
}

func recordErrors(h *history.Store, guid uint64, port uint8, rise *Values, span time.Duration, now time.Time) {
	var rose Set
	var rises []byte
	for c := range counters {
		if c.IsError() && rise[c] > 0 {
			rose, rises = rose|1<<c, binary.AppendUvarint(rises, rise[c])
		}
	}
	if rose != 0 {
		head := binary.AppendUvarint(binary.AppendUvarint([]byte{port}, uint64(span.Milliseconds())), uint64(rose))
		h.Add(history.Errors, guid, now, append(head, rises...))
	}
}

// Rises visits what the error counters of some nodes have gained since a time, the latest first, until visit returns false.
func Rises(h *history.Store, guids []uint64, since time.Time, visit func(*Rise) bool) error {
	return h.Scan(history.Errors, guids, since, func(guid uint64, at time.Time, data []byte) bool {
		rise, rest := Rise{GUID: guid, Port: data[0], Time: at}, data[1:]
		next := func() uint64 {
			value, size := binary.Uvarint(rest)
			rest = rest[size:]
			return value
		}
		rise.Span = time.Duration(next()) * time.Millisecond
		rose := Set(next())
		for c := range counters {
			if rose.Has(c) {
				rise.Values[c] = next()
			}
		}
		return visit(&rise)
	})
}

// sampleRates gives the history each port's mean rates since it last did, if there is room for them by now.
func (p *Poll) sampleRates(now time.Time) {
	if now.Before(p.nextSample) {
		return
	}
	records, bytes := 0, 0
	p.mu.Lock()
	defer p.mu.Unlock()
	for guid, n := range p.nodes {
		var data []byte
		for i := range n.ports {
			port := &n.ports[i]
			if port.unsampledSeconds == 0 {
				continue
			}
			mean := port.unsampled.times(1 / port.unsampledSeconds)
			data = append(slices.Grow(data, sampleSize*(len(n.ports)-i)), uint8(i+1))
			for _, value := range [...]float32{port.unsampledSeconds, mean.Xmit, mean.Rcv, mean.Wait, mean.Corrected} {
				data = binary.BigEndian.AppendUint16(data, uint16((math.Float32bits(value)+1<<15)>>16))
			}
			port.unsampled, port.unsampledSeconds = Rates{}, 0
		}
		if data != nil {
			p.History.Add(history.Traffic, guid, now, data)
			records, bytes = records+1, bytes+len(data)
		}
	}
	p.nextSample = now.Add(p.History.Interval(history.Traffic, records, bytes, trafficReach))
}

// Samples returns a port's rates between two times, the oldest first. It joins neighbours until there are at most so many.
func Samples(h *history.Store, guid uint64, port uint8, since, until time.Time, most int) (samples []Sample, err error) {
	var all []Sample
	err = h.Scan(history.Traffic, []uint64{guid}, since, func(_ uint64, at time.Time, data []byte) bool {
		for b := range slices.Chunk(data, sampleSize) {
			field := func(i int) float32 { return math.Float32frombits(uint32(binary.BigEndian.Uint16(b[1+2*i:])) << 16) }
			if b[0] == port && !at.After(until) {
				all = append(all, Sample{at, time.Duration(float64(field(0)) * float64(time.Second)), Rates{field(1), field(2), field(3), field(4)}})
			}
		}
		return len(all) < mostSamples
	})
	for some := range slices.Chunk(all, max((len(all)+most-1)/most, 1)) {
		samples = append(samples, joined(some))
	}
	slices.Reverse(samples)
	return samples, err
}

// joined takes the latest first.
func joined(samples []Sample) Sample {
	sum := Sample{Time: samples[0].Time}
	for _, s := range samples {
		sum.Span, sum.Rates = sum.Span+s.Span, sum.plus(s.times(float32(s.Span.Seconds())))
	}
	sum.Rates = sum.times(float32(1 / max(sum.Span, 1).Seconds()))
	return sum
}
