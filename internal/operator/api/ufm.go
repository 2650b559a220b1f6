package api

import "fmt"

// This file has the answers of UFM's routes, as its clients read them.

// A UFMGUID is written without 0x, since clients compare it as text.
type UFMGUID uint64

// MarshalText implements encoding.TextMarshaler.
func (g UFMGUID) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%016x", uint64(g)), nil }

// A UFMVersion is the release whose routes these are.
type UFMVersion struct {
	Release string `json:"ufm_release_version"`
}

// A UFMConfig has "hidden" for a key, unless that is one which everybody knows.
type UFMConfig struct {
	SubnetPrefix string `json:"subnet_prefix"`
	MKey         string `json:"m_key"`
	SMKey        string `json:"sm_key"`
	SAKey        string `json:"sa_key"`
	MKeyPerPort  bool   `json:"m_key_per_port"`
}

// A UFMPort is an adapter's port. One that is down has no LID, speed or MTU.
type UFMPort struct {
	GUID            UFMGUID `json:"guid"`
	Name            string  `json:"name"`
	SystemID        UFMGUID `json:"systemID"`
	SystemName      string  `json:"system_name"`
	DisplayName     string  `json:"dname"`
	NodeDescription string  `json:"node_description"`
	LID             uint16  `json:"lid"`
	PhysicalState   string  `json:"physical_state" enum:"Link Up,Link Down"`
	LogicalState    string  `json:"logical_state" enum:"Active,Armed,Initialize,Down"`
	ActiveSpeed     string  `json:"active_speed,omitempty"`
	MTU             int     `json:"mtu,omitempty"`
}

// A UFMPartition has its QoS and its members only where they were asked for. Membership is what all adapters have.
type UFMPartition struct {
	Name       string      `json:"partition"`
	IPoIB      bool        `json:"ip_over_ib"`
	Membership string      `json:"membership,omitempty" enum:"full,limited"`
	QoS        *UFMQoS     `json:"qos_conf,omitempty"`
	Members    []UFMMember `json:"guids,omitzero"`
}

// A UFMPartitionOrNone is {} for one that does not exist.
type UFMPartitionOrNone struct{ *UFMPartition }

// A UFMQoS has an MTU in KiB, and a rate in Gb/s.
type UFMQoS struct {
	MTU  int     `json:"mtu_limit"`
	SL   uint8   `json:"service_level"`
	Rate float64 `json:"rate_limit"`
}

// A UFMMember is a port that a partition names.
type UFMMember struct {
	GUID       UFMGUID `json:"guid"`
	Index0     bool    `json:"index0"`
	Membership string  `json:"membership" enum:"full,limited"`
}

// UFMDone is {}. Its message is for the audit trail.
type UFMDone struct {
	Outcome `json:"-"`
}
