package saved

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/text/textfile"
)

const (
	// maxSize is twice the size of the largest fabric's file.
	maxSize = 1 << 30
	// maxData is the longest attribute of any class.
	maxData = 192
)

// Load reads a saved fabric, or else whatever topology.Load does.
func Load(fileOrSpec string) (*Fabric, error) {
	f := new(Fabric)
	file, err := os.Open(fileOrSpec)
	if err != nil {
		f.Cables, err = topology.Load(fileOrSpec)
		return f, err
	}
	defer file.Close()
	from := bufio.NewReader(file)
	head, _ := from.Peek(from.Size()) // the parser meets any error again
	if bytes.Contains(bytes.ReplaceAll(head, []byte{0}, nil), []byte(mark+" ")) {
		return Parse(fileOrSpec, from)
	}
	f.Cables, err = topology.Parse(fileOrSpec, from)
	return f, err
}

// A section is a node's lines.
type section struct {
	Node
	guid uint64
	at   textfile.Position
}

type parser struct {
	// cables holds the other lines, each at its own number.
	cables       bytes.Buffer
	lines        int
	sections     []*section
	begun, ended bool
}

// Parse reads what Write wrote.
func Parse(name string, from io.Reader) (*Fabric, error) {
	var p parser
	last, err := textfile.Each(name, from, maxSize, p.take)
	if err != nil {
		return nil, err
	}
	f := new(Fabric)
	if p.begun && !p.ended {
		return nil, last.Errorf("the saved fabric is cut short: it does not end with %q", mark+" end")
	}
	if f.Cables, err = topology.Parse(name, &p.cables); err != nil || !p.begun {
		return f, err
	}
	indexes := map[uint64]int{}
	for i, n := range f.Cables.Nodes {
		indexes[n.GUID] = i
	}
	f.Nodes = make([]Node, len(f.Cables.Nodes))
	for _, s := range p.sections {
		i, found := indexes[s.guid]
		if !found {
			return nil, s.at.Errorf("node %#016x is not in the topology above, or has a section already", s.guid)
		}
		if err := s.check(&f.Cables.Nodes[i]); err != nil {
			return nil, s.at.Errorf("%w", err)
		}
		f.Nodes[i] = s.Node
		delete(indexes, s.guid)
	}
	return f, nil
}

func (p *parser) take(line textfile.Line) error {
	words := strings.Fields(line.Text)
	switch {
	case words[0] != mark || !p.begun && len(words) > 1 && words[1] != "weft":
		if len(p.sections) == 0 {
			p.cables.WriteString(strings.Repeat("\n", line.Line-1-p.lines) + line.Text + "\n")
			p.lines = line.Line
		} else if !p.ended && words[0][0] != '#' {
			return fmt.Errorf("%s does not begin with %s; has a long line been broken?", textfile.Quote(line.Text), mark)
		}
		return nil
	case !p.begun:
		if p.begun = true; strings.Join(words, " ") != fmt.Sprint(firstLine, " ", version) {
			return fmt.Errorf("this weft reads format %d, and the file has another; use the weft that saved it", version)
		}
		return nil
	case p.ended:
		return errors.New("a second fabric follows the first")
	}
	return p.takeMarked(line.Position, &fields{words: words[1:]})
}

func (p *parser) takeMarked(at textfile.Position, f *fields) error {
	kind := f.word()
	if len(p.sections) == 0 && kind != "node" && kind != "end" {
		return errors.New("the line belongs to no node")
	}
	switch kind {
	case "end":
		p.ended = true
	case "node":
		p.sections = append(p.sections, &section{guid: f.number(64), at: at})
	case "answer":
		s := p.sections[len(p.sections)-1]
		s.Answers = append(s.Answers, Answer{uint8(f.number(8)), sim.Answer{
			Class: mad.Class(f.number(8)), Attr: mad.Attr(f.number(16)), Modifier: uint32(f.number(32)), Status: mad.Status(f.number(16)), Data: string(f.data(maxData)),
		}})
	case "lft":
		s := p.sections[len(p.sections)-1]
		if first := int(f.number(16)); f.err == nil && (first != len(s.LFT) || first > mad.MaxUnicastLID) {
			return fmt.Errorf("the table goes on at LID %#x, and not at %#x", first, len(s.LFT))
		}
		s.LFT = append(s.LFT, f.data(min(lftLine, mad.MaxUnicastLID+1-len(s.LFT)))...)
	case "stranger":
		s, stranger := p.sections[len(p.sections)-1], Stranger{Port: uint8(f.number(8)), Planarized: f.word() == "planarized"}
		copy(stranger.Info[:], f.data(mad.DataSize))
		s.Strangers = append(s.Strangers, stranger)
	default:
		return textfile.Unknown("kind of line", kind, "node", "answer", "lft", "stranger", "end")
	}
	if f.err == nil && len(f.words) > 0 {
		return errors.New("the line has too many words")
	}
	return f.err
}

// check refuses what names a port that the node lacks.
func (s *section) check(n *topology.Node) error {
	for _, a := range s.Answers {
		if int(a.Port) >= len(n.Ports) || (a.Port == 0) != (n.Type == mad.Switch) || a.Class == mad.ClassPerformance && int(a.Modifier) >= len(n.Ports) {
			return fmt.Errorf("node %#016x has an answer from a port that cannot give one", s.guid)
		}
	}
	for i, stranger := range s.Strangers {
		twice := slices.ContainsFunc(s.Strangers[:i], func(other Stranger) bool { return other.Port == stranger.Port })
		if stranger.Port == 0 || int(stranger.Port) >= len(n.Ports) || n.Ports[stranger.Port].Linked() || twice {
			return fmt.Errorf("node %#016x has no free port %d for a stranger", s.guid, stranger.Port)
		}
	}
	return nil
}

// fields are the words of a line that have not been taken, and the first error among the others.
type fields struct {
	words []string
	err   error
}

func (f *fields) word() (word string) {
	if len(f.words) > 0 {
		word, f.words = f.words[0], f.words[1:]
	}
	return word
}

func (f *fields) number(bits int) uint64 {
	word := f.word()
	n, err := strconv.ParseUint(word, 16, bits)
	if err != nil && f.err == nil {
		f.err = fmt.Errorf("%s is not a hexadecimal number of %d bits", textfile.Quote(word), bits)
	}
	return n
}

func (f *fields) data(most int) []byte {
	word := f.word()
	data, err := hex.DecodeString(word)
	if (err != nil || len(data) > most) && f.err == nil {
		f.err = fmt.Errorf("%s is not at most %d bytes in hexadecimal", textfile.Quote(word), most)
	}
	return data
}
