package api

// A Tenant is a partition that calls have made.
type Tenant struct {
	Name  string `json:"name"`
	PKey  string `json:"pkey"`
	IPoIB bool   `json:"ipoib"`
	// MTU is in bytes.
	MTU     int            `json:"mtu"`
	Gbps    float64        `json:"gbps"`
	SL      uint8          `json:"sl"`
	Members []TenantMember `json:"members"`
}

// A TenantMember is a port whose Membership is "full" or "limited", and whose State is "confirmed", "absent" or
// "unconfirmed". Only the master knows the State.
type TenantMember struct {
	TenantPort
	Membership string `json:"membership"`
	Index0     bool   `json:"index0"`
	State      string `json:"state,omitempty"`
}

// A TenantPort is a port GUID. Its Name is its node's, with the index of a virtual port, or if it is absent the one by which it was joined.
type TenantPort struct {
	GUID GUID   `json:"guid"`
	Name string `json:"name,omitempty"`
}

// A TenantChange is one that is stored. The ports that are Absent get it when they come up, and those that are
// Unconfirmed are tried again.
type TenantChange struct {
	Outcome
	PKey        string       `json:"pkey"`
	Confirmed   int          `json:"confirmed"`
	Absent      []TenantPort `json:"absent"`
	Unconfirmed []TenantPort `json:"unconfirmed"`
}
