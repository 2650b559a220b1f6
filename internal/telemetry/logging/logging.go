// Package logging builds the daemon's logger: one line of text or JSON an entry, bounded in a storm.
package logging

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/text/exit"
)

// The bits of OpenSM's log_flags.
const (
	flagErrors = 0x01
	flagInfo   = 0x02
	// flagsDebug are verbose, debug, functions and frames.
	flagsDebug = 0x3c
	// FlagRouting asks for the dump files after each change of routes.
	FlagRouting = 0x40
)

// Logs is a logger and the means to control it while it runs.
type Logs struct {
	Logger *zap.Logger

	flags  atomic.Uint32
	folder *folder
	sink   *sink
}

// Open starts logging to the configured file, or else to stderr.
func Open(cfg *config.Config, stderr io.Writer) (*Logs, error) {
	s := &sink{format: textFormat{}, prefix: cfg.LogPrefix, out: stderr}
	if cfg.LogFormat == "json" {
		s.format = jsonFormat{}
	}
	file := cfg.LogFile
	if file == "" && cfg.Daemon { // its standard error leads nowhere
		file = filepath.Join(cfg.DumpDirectory(), "opensm.log")
	}
	switch file {
	case "", "stderr":
	case "-", "stdout":
		s.out = os.Stdout
	default:
		s.path, s.maxSize = file, int64(cfg.LogMaxSize)<<20
		if err := s.open(!cfg.AccumLogFile); err != nil {
			return nil, exit.BadInput(fmt.Errorf("log_file: %w", err))
		}
	}
	l := &Logs{sink: s, folder: &folder{format: s.format, write: s.write, shapes: map[string]*shape{}}}
	l.SetFlags(cfg.LogFlags)
	l.Logger = zap.New(&foldingCore{zap.LevelEnablerFunc(l.enabled), s.format.encoder(), l.folder})
	return l, nil
}

// Flags returns the log_flags in force.
func (l *Logs) Flags() uint8 { return uint8(l.flags.Load()) }

// SetFlags changes what is logged.
func (l *Logs) SetFlags(flags uint8) { l.flags.Store(uint32(flags)) }

func (l *Logs) enabled(level zapcore.Level) bool {
	switch level {
	case zapcore.DebugLevel:
		return l.Flags()&flagsDebug != 0
	case zapcore.InfoLevel:
		return l.Flags()&flagInfo != 0
	}
	return l.Flags()&flagErrors != 0
}

// Reopen opens the log file again, after it has been rotated. On failure the old one stays in use.
func (l *Logs) Reopen() error { return l.sink.open(false) }

// Close writes the counts of the lines that were held back, and closes the file.
func (l *Logs) Close() error {
	l.folder.flush()
	return l.sink.close()
}
