package textfile

import (
	"io"
	"regexp"
	"strings"
)

// diagnosis matches what the diagnostics write to standard error while they print. It cannot match within
// a node's description, since a quote, a brace or a colon follows that.
var diagnosis = regexp.MustCompile(`(?:ib(?:warn|panic): \[\d+\] [^"'}]*[^"'}:\s]|SubnGet\(\w*\)(?: failed| failed on switch '.*' .*); MAD status 0x\w+ AM 0x\w+)\s*$`)

// EachPrinted is Each for the output of a diagnostic tool. With 2>&1 its errors land wherever a
// buffer happened to end, mostly within a line. They are visited on their own, and that line whole.
func EachPrinted(name string, r io.Reader, limit int64, visit func(Line) error) (last Position, err error) {
	held := ""
	last, err = eachRaw(name, r, limit, func(at Position, text string) error {
		if strings.Contains(text, "ibwarn: ") || strings.Contains(text, "ibpanic: ") || strings.Contains(text, "SubnGet(") {
			if found := diagnosis.FindStringIndex(text); found != nil && len(held) < MaxSize {
				held += text[:found[0]]
				return visitTrimmed(at, text[found[0]:], visit)
			}
		}
		text, held = held+text, ""
		return visitTrimmed(at, text, visit)
	})
	if err == nil {
		err = visitTrimmed(last, held, visit)
	}
	return last, err
}
