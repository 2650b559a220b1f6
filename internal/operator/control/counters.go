package control

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
)

func (s *Server) dumpCounters(_ context.Context, q url.Values) (string, error) {
	tabs, err := isOn(q, "mach")
	if err != nil {
		return "", err
	}
	cfg, f := s.config(), s.fabric()
	if len(f.Nodes) == 0 || s.Counters.Summary().Polls == 0 {
		return "", errors.New("no counters have been polled; only a master with perfmgr polls them")
	}
	var text bytes.Buffer
	f.WriteCounters(&text, tabs)
	path := cmp.Or(cfg.EventDBDumpFile, filepath.Join(cfg.DumpDirectory(), "opensm_port_counters.log"))
	return "Wrote " + path + ".", os.WriteFile(path, text.Bytes(), 0o644)
}
