package actors

import (
	"context"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/internal/sm/jobs"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/messages"
)

// This file is control.Jobs, and tells the sweeper of them.

func (m *manager) AddJob(ctx context.Context, job jobs.Job, exclusive bool) ([]string, error) {
	if !m.shared.Leading() {
		return nil, shared.ErrNotMaster
	}
	var ended []string
	fitted, err := m.store(ctx, func(tx *shared.Tx) (err error) {
		ended, err = jobs.Add(tx, job, exclusive)
		return err
	}, func(done chan<- error) any { return messages.Fit{Done: done} })
	if err != nil {
		return nil, err
	}
	if err := await(ctx, fitted); err != nil {
		// It is no failure to store, so it is not wrapped.
		return ended, fmt.Errorf("the job is stored, and its routes will be fitted when that can be done: %v", err) //nolint:errorlint // see above
	}
	return ended, nil
}

func (m *manager) RemoveJobs(ctx context.Context, names ...string) error {
	if !m.shared.Leading() {
		return shared.ErrNotMaster
	}
	return m.shared.Change(ctx, func(tx *shared.Tx) error { return jobs.Remove(tx, names...) })
}

func (m *manager) watchJobs() {
	jobs.Records.Watch(m.shared, func(names []string) {
		if slices.ContainsFunc(names, func(name string) bool { _, found := jobs.Records.Get(m.shared, name); return found }) {
			m.jobAdded.Store(true)
		}
		m.changed.ring()
	})
}

func (w *sweeper) followJobs() sweep.Event {
	return sweep.JobsChanged{Added: w.records.jobAdded.Swap(false), Any: jobs.Records.Len(w.records.shared) > 0}
}
