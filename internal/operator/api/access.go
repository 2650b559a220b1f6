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
	// Manager is given for a change that is known only through etcd. Its Number is that manager's.
	Manager string `json:"manager,omitempty"`
}

// A Token is what is known of one, which is not the token itself.
type Token struct {
	Name     string    `json:"name"`
	ReadOnly bool      `json:"read_only"`
	Created  time.Time `json:"created"`
	By       string    `json:"by"`
}

// A NewToken is the only answer that holds a token.
type NewToken struct {
	Outcome
	Token string `json:"token"`
}

// A Master is the manager that takes changes. Its URL is known only through etcd.
type Master struct {
	PortGUID GUID   `json:"port_guid"`
	Name     string `json:"name,omitempty"`
	URL      string `json:"url,omitempty"`
}
