package logging

import (
	"fmt"
	"io"
	"os"
	"sync"

	"go.uber.org/zap/zapcore"
)

// A sink writes lines to a stream or a file. Lines that cannot be written are counted and dropped.
type sink struct {
	format       format
	prefix, path string
	maxSize      int64

	mu   sync.Mutex
	out  io.Writer
	file *os.File
	lost int
	why  error
}

func (s *sink) open(truncate bool) error {
	if s.path == "" {
		return nil
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if truncate {
		flags |= os.O_TRUNC
	}
	file, err := os.OpenFile(s.path, flags, 0o640)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		s.file.Close()
	}
	s.out, s.file = file, file
	return nil
}

func (s *sink) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

func (s *sink) write(level zapcore.Level, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lines := s.format.line(level, s.prefix, text)
	if s.lost > 0 {
		// The last write may have ended in the middle of a line.
		lines = "\n" + s.note(zapcore.WarnLevel, fmt.Sprintf("%d lines of this log were lost: %v", s.lost, s.why)) + lines
	}
	if s.maxSize > 0 {
		if info, err := s.file.Stat(); err == nil && info.Size()+int64(len(lines)) > s.maxSize && s.file.Truncate(0) == nil {
			lines = s.note(zapcore.InfoLevel, "the log reached log_max_size and starts again") + lines
		}
	}
	_, s.why = io.WriteString(s.out, lines)
	if s.why != nil {
		s.lost++
	} else {
		s.lost = 0
	}
}

func (s *sink) note(level zapcore.Level, message string) string {
	return s.format.line(level, s.prefix, s.format.note(message))
}
