package sa

import (
	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

// Answerer returns what a worker does, from a request's bytes to the reply's, without queue or
// transport. A reply is valid until the next call. It waits for no table, as if no device gave one.
func Answerer(s *Server) func(from uint16, m mad.MAD) mad.MAD {
	w, r := new(worker), requests.New().(*request)
	r.read = map[blockName][mad.DataSize]byte{}
	return func(from uint16, m mad.MAD) mad.MAD {
		r.fill(&hw.Packet{MAD: m, Peer: hw.Address{LID: from, QP: 1}})
		reply, _ := s.answer(&w.query, r, w.buffers[0][:0])
		return reply
	}
}
