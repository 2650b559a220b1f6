package capture_test

import (
	"bytes"
	"math/big"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
)

// A decoding is what weft takes a MAD's fields to be, under the names that Wireshark has for them.
type decoding map[string]any

func decode(m mad.MAD) decoding {
	d := decoding{
		"mad.mgmtclass": m.Class(), "mad.classversion": m.ClassVersion(), "mad.method": m.Method(),
		"mad.transactionid": m.TID(), "mad.attributeid": m.Attr(), "mad.attributemodifier": m.Modifier(), "mad.status": m.Status(),
	}
	switch m.Class() {
	case mad.ClassDirected:
		if m.Returning() {
			d["mad.status"] = m.Status() | 0x8000
		}
		d["smpdirected.hoppointer"], d["smpdirected.hopcount"], d["smpdirected.drslid"], d["smpdirected.drdlid"] = m.HopPointer(), m.HopCount(), m.DrSLID(), m.DrDLID()
		d["smpdirected.initialpath"], d["smpdirected.returnpath"] = path(m.InitialPath()), path(m.ReturnPath())
		fallthrough
	case mad.ClassLIDRouted:
		d["smplid.mkey"] = m.MKey()
		d.attribute(m.Attr(), m.Data())
	case mad.ClassPerformance:
		for _, c := range mad.PortCounters() {
			if m.Attr() == 0x12 && c.Name != "PortXmitWait" && c.Name != "QP1Dropped" { // which Wireshark lacks
				d["portcounters."+strings.ToLower(c.Name)] = c.Get(m[64:])
			}
		}
	case mad.ClassSA:
		d.administration(record.Message{MAD: m})
	}
	return d
}

// A path is the part of a directed route that is in use.
type path []byte

func (d decoding) add(prefix string, fields decoding) {
	for name, value := range fields {
		d[prefix+"."+name] = value
	}
}

func (d decoding) attribute(attr mad.Attr, data *[mad.DataSize]byte) {
	switch attr {
	case mad.AttrNodeDescription:
		text, _, _ := bytes.Cut(data[:], []byte{0})
		d["nodedescription.nodestring"] = string(text)
	case mad.AttrNodeInfo:
		n := (*mad.NodeInfo)(data)
		d.add("nodeinfo", decoding{
			"nodetype": n.Type(), "numports": n.Ports(), "systemimageguid": n.SystemGUID(), "nodeguid": n.GUID(), "portguid": n.PortGUID(),
			"partitioncap": n.PartitionCap(), "deviceid": n.DeviceID(), "localportnum": n.LocalPort(), "vendorid": n.VendorID(),
		})
	case mad.AttrSwitchInfo:
		s := (*mad.SwitchInfo)(data)
		d.add("switchinfo", decoding{
			"linearfdbcap": s.LinearCap(), "multicastfdbcap": s.MulticastCap(), "linearfdbtop": s.LinearTop(), "lifetimevalue": s.LifeTime(),
			"portstatechange": s.PortStateChange(), "partitionenforcementcap": s.EnforcementCap(), "enhancedportzero": s.EnhancedPort0(),
			"inboundenforcementcap": s.CanEnforceInbound(), "outboundenforcementcap": s.CanEnforceOutbound(),
		})
	case mad.AttrPortInfo:
		d.portInfo((*mad.PortInfo)(data))
	case mad.AttrSMInfo:
		s := (*mad.SMInfo)(data)
		d.add("sminfo", decoding{"guid": s.GUID(), "sm_key": s.Key(), "actcount": s.Activity(), "priority": s.Priority(), "smstate": s.State()})
	case mad.AttrNotice:
		n := (*mad.Notice)(data)
		d.add("notice", decoding{"isgeneric": n.Generic(), "trapnumberdeviceid": n.Number(), "issuerlid": n.IssuerLID()})
	case mad.AttrLFT:
		d["linearforwardingtable.port"] = each(64, func(i int) any { return data[i] })
	case mad.AttrMFT:
		block := subnet.EmptyMFTBlock.With(0, data)
		d["multicastforwardingtable.portmask"] = each(16, func(i int) any { return block[i][0] })
	case mad.AttrPKeyTable:
		d["p_keytable.p_keybase"] = each(32, func(i int) any { return record.Partition(be.Uint16(data[2*i:])) })
		d["p_keytable.membershiptype"] = each(32, func(i int) any { return be.Uint16(data[2*i:])&record.FullMember != 0 })
	case mad.AttrSLToVL:
		d["sltovlmappingtable.sltovlhighbits"] = each(8, func(i int) any { return data[i] >> 4 })
		d["sltovlmappingtable.sltovllowbits"] = each(8, func(i int) any { return data[i] & 15 })
	case mad.AttrVLArbitration:
		d["vlarbitrationtable.vl"] = each(32, func(i int) any { return data[2*i] & 15 })
		d["vlarbitrationtable.weight"] = each(32, func(i int) any { return data[2*i+1] })
	case mad.AttrGUIDInfo:
		d["switchinfo.guid"] = each(8, func(i int) any { return be.Uint64(data[8*i:]) })
	}
}

func each(count int, entry func(int) any) (entries []any) {
	for i := range count {
		entries = append(entries, entry(i))
	}
	return entries
}

func (d decoding) portInfo(p *mad.PortInfo) {
	inbound, outbound := p.Enforcement()
	d.add("portinfo", decoding{
		"m_key": p.MKey(), "guid": p.Prefix(), "lid": p.LID(), "mastersmlid": p.SMLID(), "capabilitymask": p.Capabilities(),
		"capabilitymask.issm": p.Has(mad.CapIsSM), "capabilitymask.slmappingsupported": p.Has(mad.CapSLMapping),
		"capabilitymask.smdisabled": p.Has(mad.CapSMDisabled), "capabilitymask.clientregistrationsupported": p.Has(mad.CapClientReregister),
		"m_keyleaseperiod": p.MKeyLease(), "localportnum": p.LocalPort(), "linkwidthenabled": p.WidthsEnabled(), "linkwidthsupported": p.WidthsSupported(),
		"linkspeedsupported": p.SpeedsSupported(), "portstate": p.State(), "portphysicalstate": p.PhysicalState(), "m_keyprotectbits": p.MKeyProtection(),
		"lmc": p.LMC(), "linkspeedenabled": p.SpeedsEnabled(), "neighbormtu": p.NeighborMTU(), "mastersmsl": p.SMSL(), "vlcap": p.VLCap(),
		"vlhighlimit": p.VLHighLimit(), "vlarbitrationhighcap": p.ArbitrationHighCap(), "vlarbitrationlowcap": p.ArbitrationLowCap(), "mtucap": p.MTUCap(),
		"vlstallcount": p.VLStallCount(), "hoqlife": p.HOQLife(), "operationalvls": p.OperationalVLs(), "guidcap": p.GUIDCap(),
		"partitionenforcementinbound": inbound, "partitionenforcementoutbound": outbound, "clientreregister": p.ClientReregister(), "subnettimeout": p.SubnetTimeout(),
	})
}

// components names each record's fields in the order of their mask bits. A dash is one that is reserved, or that Wireshark lacks.
var components = map[mad.Attr]struct {
	layout *record.Layout
	names  string
}{
	record.AttrNode: {record.NodeLayout, `sa.lid - nodeinfo.baseversion classversion nodetype numports systemimageguid nodeguid portguid
		partitioncap deviceid revision localportnum vendorid`},
	record.AttrPortInfo: {record.PortInfoLayout, `sa.endportlid portnum - portinfo.m_key guid lid mastersmlid capabilitymask diagcode
		m_keyleaseperiod localportnum linkwidthenabled linkwidthsupported linkwidthactive linkspeedsupported portstate portphysicalstate
		linkdowndefaultstate m_keyprotectbits - lmc linkspeedactive linkspeedenabled neighbormtu mastersmsl vlcap inittype vlhighlimit
		vlarbitrationhighcap vlarbitrationlowcap inittypereply mtucap vlstallcount hoqlife operationalvls partitionenforcementinbound
		partitionenforcementoutbound filterrawinbound filterrawoutbound m_keyviolations p_keyviolations q_keyviolations guidcap
		clientreregister - subnettimeout - resptimevalue localphyerrors overrunerrors maxcredithint - linkroundtriplatency`},
	record.AttrSwitchInfo: {record.SwitchInfoLayout, `sa.lid - switchinfo.linearfdbcap randomfdbcap multicastfdbcap linearfdbtop defaultport
		defaultmulticastprimaryport defaultmulticastnotprimaryport lifetimevalue portstatechange optimizedsltovlmappingprogramming lidsperport
		partitionenforcementcap inboundenforcementcap outboundenforcementcap filterrawinboundcap filterrawoutboundcap enhancedportzero`},
	record.AttrLink:          {record.LinkLayout, `linkrecord.fromlid fromport toport tolid`},
	record.AttrLFT:           {record.LFTLayout, `sa.lid blocknum_sixteenbit`},
	record.AttrMFT:           {record.MFTLayout, `sa.lid position - blocknum_ninebit`},
	record.AttrPKeyTable:     {record.PKeyTableLayout, `sa.lid blocknum_sixteenbit portnum`},
	record.AttrSLToVL:        {record.SLToVLLayout, `sa.lid inputportnum outputportnum`},
	record.AttrVLArbitration: {record.VLArbitrationLayout, `sa.lid outputportnum blocknum_eightbit`},
	record.AttrGUIDInfo:      {record.GUIDInfoLayout, `sa.lid blocknum_eightbit`},
	record.AttrSMInfo:        {record.SMInfoLayout, `sa.lid - sminfo.guid sm_key actcount priority smstate`},
	record.AttrPath: {record.PathLayout, `- - pathrecord.dgid sgid dlid slid rawtraffic - flowlabel hoplimit tclass reversible numbpath - - sl
		- mtu - rate - packetlifetime preference`},
	record.AttrMember: {record.MemberLayout, `mcmemberrecord.mgid portgid q_key mlid - mtu tclass - - rate - packetlifetime sl flowlabel hoplimit
		scope joinstate proxyjoin`},
	record.AttrService: {record.ServiceLayout, `linkrecord.serviceid servicegid servicep_key - servicelease servicekey`},
	record.AttrSubscription: {record.SubscriptionLayout, `informinforecord.subscribergid enum - informinfo.gid lidrangebegin lidrangeend - isgeneric
		subscribe type trapnumberdeviceid qpn - resptimevalue - producertypevendorid`},
}

// component reads those bits of a record that the SA compares when a query has one mask bit.
func component(layout *record.Layout, bit int, data []byte) *big.Int {
	value, probe := new(big.Int), make([]byte, record.MaxSize)
	filter := layout.Filter(1<<bit, probe, false)
	for i := range 8 * layout.Size {
		if probe[i/8] = 0x80 >> (i % 8); !filter.Match(probe) {
			value.Lsh(value, 1).SetBit(value, 0, uint(data[i/8]>>(7-i%8)&1))
		}
		probe[i/8] = 0
	}
	return value
}

func (d decoding) administration(m record.Message) {
	d["sa.smkey"], d["sa.attributeoffset"], d["sa.componentmask"] = m.Key(), m.Stride()/8, m.Mask()
	if m.MAD[26]&1 != 0 && be.Uint32(m.MAD[28:]) > 1 {
		return // a later segment begins within a record
	}
	data, prefix := m.Payload(), ""
	for bit, name := range strings.Fields(components[m.Attr()].names) {
		if before, after, found := strings.Cut(name, "."); found {
			prefix, name = before, after
		}
		if name != "-" {
			d[prefix+"."+name] = component(components[m.Attr()].layout, bit, data)
		}
	}
	const selector = 6
	switch m.Attr() {
	case record.AttrNotice:
		d.attribute(mad.AttrNotice, (*[mad.DataSize]byte)(data))
	case record.AttrPath:
		p := (*record.Path)(data)
		d["pathrecord.p_key"] = p.PKey()
		d.add("pathrecord", decoding{"mtuselector": p.MTU() >> selector, "rateselector": p.Rate() >> selector, "packetlifetimeselector": p.Lifetime() >> selector})
		d.add("also pathrecord", decoding{
			"dgid": p.DGID(), "sgid": p.SGID(), "dlid": p.DLID(), "slid": p.SLID(), "reversible": p.Reversible(), "numbpath": p.Count(),
			"sl": p.SL(), "mtu": p.MTU().Code(), "rate": p.Rate().Code(), "packetlifetime": p.Lifetime().Code(),
		})
	case record.AttrMember:
		r := (*record.Member)(data)
		d["mcmemberrecord.p_key"] = r.PKey()
		d.add("mcmemberrecord", decoding{"mtuselector": r.MTU() >> selector, "rateselector": r.Rate() >> selector, "packetlifetimeselector": r.Lifetime() >> selector})
		d.add("also mcmemberrecord", decoding{
			"mgid": r.MGID(), "portgid": r.PortGID(), "mlid": r.MLID(), "mtu": r.MTU().Code(), "tclass": r.Class(), "rate": r.Rate().Code(),
			"packetlifetime": r.Lifetime().Code(), "sl": r.SL(), "flowlabel": r.FlowLabel(), "hoplimit": r.HopLimit(), "scope": r.Scope(), "joinstate": r.State(),
		})
	case record.AttrService:
		s := (*record.Service)(data)
		d.add("also linkrecord", decoding{"servicegid": s.GID(), "servicep_key": s.PKey(), "servicelease": s.Lease()})
	case record.AttrInformInfo:
		i := (*record.Inform)(data)
		first, _ := i.LIDs()
		d.add("informinfo", decoding{"gid": i.GID(), "lidrangebegin": first, "subscribe": i.Subscribe(), "trapnumberdeviceid": i.Trap()})
	case record.AttrMultiPath:
		r := (*record.MultiPath)(data)
		p, _ := r.AsPath(0)
		sources, destinations := r.Counts()
		d.add("multipathrecord", decoding{
			"sgidcount": sources, "dgidcount": destinations, "reversible": p.Reversible(), "numbpath": p.Count(), "p_key": p.PKey(), "sl": p.SL(),
			"mtu": p.MTU().Code(), "rate": p.Rate().Code(), "packetlifetime": p.Lifetime().Code(),
		})
	}
}
