// Package dump reads and writes the SA's database in the format of OpenSM's opensm-sa.dump.
package dump

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/text/textfile"
)

var be = binary.BigEndian

// FileName is what OpenSM calls the file.
const FileName = "opensm-sa.dump"

const version = 1

// A Database is what hosts have registered.
type Database struct {
	// Running marks a dump made while the SA still ran, which may lack the last changes.
	Running bool
	Prefix  uint64
	// KeyHash stands for the sa_key that the trusted subscriptions had. Like Provider, it is 0 if the file lacks it.
	KeyHash       uint64
	Aliases       []Aliases
	Groups        []groups.Group
	Services      []Service
	Subscriptions []Subscription
}

// Aliases is one block of a port's GUIDInfo.
type Aliases struct {
	Port  uint64
	LID   uint16
	Block uint8
	GUIDs [mad.DataSize]byte
}

// A Service is a record, the start of its lease and the GUID of the port that provides it.
type Service struct {
	Record     record.Service
	Registered time.Time
	Provider   uint64
	// VPort marks one of a virtual port, which ends if that is gone.
	VPort bool
}

// A Subscription is a record and where its Reports go.
type Subscription struct {
	Record  record.Subscription
	Address hw.Address
	Trusted bool
	VPort   bool
}

// Each kind of line fills a buffer that begins with the record, if there is one.
var (
	// OpenSM skips this line, which it does not know.
	headerLine = kind{"weft", 10, []field{{"format", 0, 1}, {"running", 1, 1}, {"sa_key_hash", 2, 8}}}

	aliasLine = kind{"GUIDInfo Record", 75, []field{
		{"base_guid", 64, 8}, {"lid", 72, 2}, {"block_num", 74, 1},
		{"guid0", 0, 8}, {"guid1", 8, 8}, {"guid2", 16, 8}, {"guid3", 24, 8},
		{"guid4", 32, 8}, {"guid5", 40, 8}, {"guid6", 48, 8}, {"guid7", 56, 8},
	}}
	groupLine = kind{"MC Group", 56, []field{
		{"mgid", 0, 16}, {"port_gid", 16, 16}, {"qkey", 32, 4}, {"mlid", 36, 2}, {"mtu", 38, 1}, {"tclass", 39, 1},
		{"pkey", 40, 2}, {"rate", 42, 1}, {"pkt_life", 43, 1}, {"sl_flow_hop", 44, 4}, {"scope_state", 48, 1}, {"proxy_join", 49, 1},
	}}
	memberLine  = kind{"mcm_port", 56, []field{{"port_gid", 16, 16}, {"scope_state", 48, 1}, {"proxy_join", 49, 1}}}
	serviceLine = kind{"Service Record", 193, []field{
		{"id", 0, 8}, {"gid", 8, 16}, {"pkey", 24, 2}, {"lease", 28, 4}, {"key", 32, 16}, {"name", 48, nameSize},
		{"data8", 112, 16}, {"data16", 128, 16}, {"data32", 144, 16}, {"data64", 160, 16},
		{"modified_time", 176, 4}, {"lease_period", 180, 4}, {"provider", 184, 8}, {"vport", 192, 1},
	}}
	subscriptionLine = kind{"InformInfo Record", 81, []field{
		{"subscriber_gid", 0, 16}, {"subscriber_enum", 16, 2}, {"InformInfo: gid", 24, 16},
		{"lid_range_begin", 40, 2}, {"lid_range_end", 42, 2}, {"is_generic", 46, 1}, {"subscribe", 47, 1},
		{"trap_type", 48, 2}, {"trap_num", 50, 2}, {"qpn_resp_time_val", 52, 4}, {"node_type", 57, 3},
		{"rep_addr: lid", 64, 2}, {"path_bits", 66, 1}, {"static_rate", 67, 1}, {"remote_qp", 68, 4},
		{"remote_qkey", 72, 4}, {"pkey_ix", 76, 2}, {"sl", 78, 1}, {"trusted", 79, 1}, {"vport", 80, 1},
	}}
)

func flag(on bool) byte {
	if on {
		return 1
	}
	return 0
}

// Encode returns the file's content.
func (d *Database) Encode() []byte {
	out := headerLine.encode(nil, "", be.AppendUint64([]byte{version, flag(d.Running)}, d.KeyHash))
	for _, a := range d.Aliases {
		out = aliasLine.encode(out, "", append(be.AppendUint16(be.AppendUint64(a.GUIDs[:], a.Port), a.LID), a.Block))
	}
	for _, g := range d.Groups {
		title := fmt.Sprintf(" %#04x ", g.Record.MLID())
		if g.Standing {
			title += standing
		}
		out = groupLine.encode(out, title, g.Record[:])
		for _, m := range g.Members {
			rec := m.In(&g.Record, d.Prefix)
			rec[49] = flag(m.Proxy)
			out = memberLine.encode(out, "", rec[:])
		}
	}
	for _, s := range d.Subscriptions {
		const gsiQKey = 0x80010000
		to := &s.Address
		b := append(be.AppendUint16(s.Record[:], to.LID), to.PathBits, 0)
		b = be.AppendUint16(be.AppendUint32(be.AppendUint32(b, to.QP), gsiQKey), to.PKeyIndex)
		out = subscriptionLine.encode(out, "", append(b, to.SL, flag(s.Trusted), flag(s.VPort)))
	}
	for _, s := range d.Services {
		b := be.AppendUint32(be.AppendUint32(s.Record[:], uint32(s.Registered.Unix())), s.Record.Lease())
		out = serviceLine.encode(out, "", append(be.AppendUint64(b, s.Provider), flag(s.VPort)))
	}
	return out
}

// Read loads a file that either manager wrote.
func Read(path string) (*Database, error) {
	const maxSize = 64 << 20
	d := new(Database)
	if _, err := textfile.EachIn(path, maxSize, textfile.Uncommented(func(line textfile.Line) error { return d.add(line.Text) })); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Database) add(text string) error {
	k, isStanding, b, err := decode(text, &headerLine, &aliasLine, &groupLine, &memberLine, &serviceLine, &subscriptionLine)
	if err != nil {
		return err
	}
	switch k {
	case &headerLine:
		d.Running, d.KeyHash = b[1] != 0, be.Uint64(b[2:])
		if b[0] != version {
			return fmt.Errorf("format %d is not known to this weft", b[0])
		}
	case &aliasLine:
		d.Aliases = append(d.Aliases, Aliases{be.Uint64(b[64:]), be.Uint16(b[72:]), b[74], [mad.DataSize]byte(b)})
	case &groupLine:
		rec := record.Member(b)
		if !rec.MGID().Multicast() || !record.MTUs.Valid(rec.MTU().Code()) || !record.Rates.Valid(rec.Rate().Code()) {
			return fmt.Errorf("group %s has an impossible MGID, MTU or rate", *rec.MGID())
		}
		d.Groups = append(d.Groups, groups.Group{Record: rec.Group(), Standing: isStanding})
	case &memberLine:
		if len(d.Groups) == 0 {
			return fmt.Errorf("a member comes before any %q line", groupLine.title)
		}
		rec, g := (*record.Member)(b), &d.Groups[len(d.Groups)-1]
		guid := rec.PortGID().GUID()
		g.Members = append(g.Members, groups.Member{GUID: guid, Port: guid, State: rec.State(), Proxy: b[49] != 0})
	case &serviceLine:
		// The file has what was left of the lease at a given time.
		s := Service{record.Service(b), time.Unix(int64(be.Uint32(b[176:])), 0), be.Uint64(b[184:]), b[192] != 0}
		s.Registered = s.Registered.Add((time.Duration(be.Uint32(b[180:])) - time.Duration(s.Record.Lease())) * time.Second)
		d.Services = append(d.Services, s)
	case &subscriptionLine:
		to := hw.Address{LID: be.Uint16(b[64:]), PathBits: b[66], QP: be.Uint32(b[68:]), PKeyIndex: be.Uint16(b[76:]), SL: b[78]}
		rec := record.Subscription(b)
		d.Subscriptions = append(d.Subscriptions, Subscription{rec, to, b[79] != 0 || record.Confidential(rec.Inform().Trap()), b[80] != 0})
	}
	return nil
}
