package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft-sm/weft/internal/testkit/lab"
)

// measureAudit times weft audit beside the diagnostics that read the cables and the LFTs.
func (s *session) measureAudit() error {
	var report struct {
		Hosts       int `json:"hosts"`
		MaxLinkLoad int `json:"max_link_load"`
	}
	start := time.Now()
	if err := runJSON(s.lab.Command(context.Background(), "", s.weft, "audit", "--ibsim", "--json"), &report); err != nil {
		return err
	}
	ours := time.Since(start).Seconds()
	if report.Hosts != len(s.layout.hosts) || report.MaxLinkLoad == 0 {
		return errors.New("it has not judged the whole fabric")
	}
	s.record.add(auditTime, ours)
	tools := []string{"ibnetdiscover", "dump_fts"}
	if lab.Missing(append(tools, "ibsim-run")...) != nil {
		return nil
	}
	start = time.Now()
	for _, tool := range tools {
		if err := s.lab.Client(context.Background(), "", tool).Run(); err != nil {
			return fmt.Errorf("%s: %w", tool, err)
		}
	}
	theirs := time.Since(start).Seconds()
	s.record.add(toolsTime, theirs)
	s.record.add(toolsOverAudit, theirs/ours)
	return nil
}
