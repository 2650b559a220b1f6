package status

import (
	"encoding/binary"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/telemetry/history"
)

// In history.Journal, events are kept under GUID 0, and entries under their nodes'.

// longestText bounds that of a record.
const longestText = 4096

// An Entry is something that happened at a port, or with port 0 at a node.
type Entry struct {
	Place
	Time time.Time
	// Kind is a short, stable word for programs. Those of a link's state are "up", "down" and "bounced",
	// which are entered at both its ends. Only they have a Peer, and "up" a Rate.
	Kind string
	Peer Place
	Rate mad.Rate
	Text string
}

// History returns the store of all that is kept by node.
func (s *Status) History() *history.Store { return s.history }

// Record adds to a port's history. The text must be safe to print.
func (s *Status) Record(at Place, kind, text string) {
	s.enter(Entry{Place: at, Time: time.Now(), Kind: kind, Text: text})
}

func (s *Status) enter(e Entry) {
	data := append(make([]byte, 0, 13+len(e.Kind)+len(e.Text)), e.Port, e.Rate.Lanes, byte(e.Rate.Speed), e.Peer.Port)
	s.history.Add(history.Journal, e.GUID, e.Time, appendWords(binary.BigEndian.AppendUint64(data, e.Peer.GUID), e.Kind, e.Text))
}

// Entries visits those of some nodes since a time, the latest first, until visit returns false.
func (s *Status) Entries(guids []uint64, since time.Time, visit func(Entry) bool) error {
	return s.history.Scan(history.Journal, guids, since, func(guid uint64, at time.Time, data []byte) bool {
		e := Entry{
			Place: Place{guid, data[0]}, Time: at, Rate: mad.Rate{Lanes: data[1], Speed: mad.Speed(data[2])},
			Peer: Place{binary.BigEndian.Uint64(data[4:]), data[3]},
		}
		e.Kind, e.Text = readWords(data[12:])
		return visit(e)
	})
}

func (s *Status) enterEvent(e Event) {
	s.history.Add(history.Journal, 0, e.Time, appendWords(binary.BigEndian.AppendUint64(nil, e.Sequence), e.Kind, e.Message))
}

func readEvent(at time.Time, data []byte) Event {
	e := Event{Sequence: binary.BigEndian.Uint64(data), Time: at}
	e.Kind, e.Message = readWords(data[8:])
	return e
}

func appendWords(data []byte, kind, text string) []byte {
	return append(append(append(data, byte(len(kind))), kind...), text[:min(len(text), longestText)]...)
}

func readWords(data []byte) (kind, text string) {
	return string(data[1:][:data[0]]), string(data[1+data[0]:])
}
