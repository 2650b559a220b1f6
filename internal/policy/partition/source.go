package partition

import (
	"errors"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// A Source is a partition file as one manager passes it to another.
type Source struct {
	// Text has the file's lines in their places, without comments.
	Text   string `json:"text"`
	Digest string `json:"digest"`
	// Keys holds each definition's, and Generated those that were chosen for names.
	Keys      []uint16          `json:"keys"`
	Generated map[string]uint16 `json:"generated,omitempty"`
}

// Source returns the policy's file.
func (p *Policy) Source() Source { return Source{p.text, p.Digest, p.keys, p.History.Generated} }

// Same reports whether two files give ports the same keys.
func (s Source) Same(other Source) bool {
	return s.Digest == other.Digest && slices.Equal(s.Keys, other.Keys)
}

// Follow returns the policy of another manager's file, under this one's options.
func Follow(c *config.Config, s Source) (*Policy, error) {
	named := *c
	named.PartitionConfigFile = "the partition file in force"
	var lines []textfile.Line
	for i, text := range strings.Split(s.Text, "\n") {
		if text != "" {
			lines = append(lines, textfile.Line{Position: textfile.Position{File: named.PartitionConfigFile, Line: i + 1}, Text: text})
		}
	}
	p, _, err := build(lines, &named, func(b *builder, definitions []*definition) error {
		if len(definitions) != len(s.Keys) {
			return errors.New("the record of the partition file in force is damaged")
		}
		for i, d := range definitions {
			d.key = s.Keys[i]
		}
		b.History.Generated = s.Generated
		return nil
	})
	if err == nil {
		p.Digest = s.Digest // JSON has changed any name that is not UTF-8
	}
	return p, err
}

func textOf(lines []textfile.Line) string {
	var text strings.Builder
	at := 1
	for _, line := range lines {
		for ; at < line.Line; at++ {
			text.WriteByte('\n')
		}
		text.WriteString(line.Text)
	}
	return text.String()
}
