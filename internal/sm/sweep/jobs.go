package sweep

// This file decides when routes are fitted to jobs. A fit moves nothing for a job whose routes are as it left them.

const jobAdded = "a job was added"

func (d *decision) jobsChanged(e JobsChanged) {
	d.Jobs = e.Any
	if e.Added && d.Role == Master {
		d.owe(Fit, Request{}.Because(jobAdded))
	}
}

// awaitFit joins the fit that the operator's job has called for, unless that is over.
func (d *decision) awaitFit(r Request) {
	switch fit := &d.Improvements[Fit]; {
	case d.Role == Waiting || d.Role == Stopped:
		d.answer(r, d.Why)
	case fit.Underway.asks() && !fit.Owed.asks():
		fit.Underway = fit.Underway.with(r)
	default:
		d.owe(Fit, r.Because(jobAdded))
	}
}

// refit follows a repair, fresh routes or the end of a rebalance.
func (d *decision) refit(s *Sweep) {
	if d.Jobs && s.Installed.Done && (s.Proposal == nil || s.Purpose != Fit && s.Installed.Finished) {
		d.owe(Fit, Request{}.Because("the routes of jobs may have changed"))
	}
}
