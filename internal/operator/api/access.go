package api

import "time"

// A Change is an entry of the audit trail.
type Change struct {
	Number uint64    `json:"number"`
	Time   time.Time `json:"time"`
	Who    string    `json:"who"`
	From   string    `json:"from"`
	What   string    `json:"what"`
	// Outcome is "refused" if nothing was changed, and "unknown" if weft stopped meanwhile.
	Outcome string `json:"outcome" enum:"done,refused,failed,running,unknown"`
	Message string `json:"message"`
}
