package logging

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap/zapcore"
)

const (
	foldPeriod = time.Minute
	// linesPerShape is how many lines that differ only in names and numbers a period may have.
	linesPerShape = 32
	// maxShapes is how many shapes a period tells apart. Further ones share a budget.
	maxShapes = 256
	// A warning that comes again within repeatGap is a repeat, not news.
	repeatGap = time.Second
	// awaitedLine is never held back, because operators' scripts wait for it.
	awaitedLine = "SUBNET UP"
)

var namesAndNumbers = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[0-9][0-9a-zµ.,]*`)

// A foldingCore turns entries into plain lines and passes them through a folder.
type foldingCore struct {
	zapcore.LevelEnabler
	encoder zapcore.Encoder
	folder  *folder
}

func (c *foldingCore) With(fields []zapcore.Field) zapcore.Core {
	encoder := c.encoder.Clone()
	for _, f := range fields {
		f.AddTo(encoder)
	}
	return &foldingCore{c.LevelEnabler, encoder, c.folder}
}

func (c *foldingCore) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(e.Level) {
		return checked.AddCore(e, c)
	}
	return checked
}

func (c *foldingCore) Write(e zapcore.Entry, fields []zapcore.Field) error {
	line, err := c.encoder.EncodeEntry(e, fields)
	if err != nil {
		return err
	}
	defer line.Free()
	text := c.folder.format.escape(line.String())
	if !strings.HasPrefix(e.Message, awaitedLine) {
		text = strings.ReplaceAll(text, awaitedLine, "SUBNET_UP") // a host may have that for its description
	}
	c.folder.add(e.Level, e.Message, text)
	return nil
}

func (c *foldingCore) Sync() error { return nil }

// A folder holds back repeated lines, and writes their count at the end of each period.
type folder struct {
	format format
	write  func(zapcore.Level, string)

	mu     sync.Mutex
	shapes map[string]*shape
	timer  *time.Timer
}

type shape struct {
	level         zapcore.Level
	last          string
	lastAt        time.Time
	written, held int
	varied        bool
}

func (f *folder) add(level zapcore.Level, message, line string) {
	if level == zapcore.DebugLevel || strings.HasPrefix(message, awaitedLine) {
		f.write(level, line)
		return
	}
	key, now := namesAndNumbers.ReplaceAllLiteralString(message, "#"), time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.timer == nil {
		f.timer = time.AfterFunc(foldPeriod, f.flush)
	}
	if f.shapes[key] == nil && len(f.shapes) >= maxShapes {
		key = ""
	}
	s := f.shapes[key]
	if s == nil {
		s = &shape{}
		f.shapes[key] = s
	}
	same := line == s.last
	if s.written >= linesPerShape || same && level >= zapcore.WarnLevel && now.Sub(s.lastAt) < repeatGap {
		s.held++
		s.varied = s.varied || !same
	} else {
		f.writeCount(s)
		s.written++
		f.write(level, line)
	}
	s.level, s.last, s.lastAt = level, line, now
}

func (f *folder) writeCount(s *shape) {
	if s.held > 0 {
		f.write(s.level, f.format.counted(s.last, s.held, s.varied))
	}
	s.held, s.varied = 0, false
}

func (f *folder) flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(f.shapes)) {
		f.writeCount(f.shapes[key])
	}
	clear(f.shapes)
	if f.timer != nil {
		f.timer.Stop()
		f.timer = nil
	}
}
