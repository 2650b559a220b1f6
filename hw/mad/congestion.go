package mad

// Attributes of the congestion control class. Its MADs have the CC_Key where an SMP has the M_Key,
// and an attribute of up to 192 bytes that begins where an SMP's does.
const (
	AttrSwitchCongestionSetting Attr = 0x14
	AttrCACongestionSetting     Attr = 0x16
	AttrCongestionControlTable  Attr = 0x17
)

var congestionAttrNames = map[Attr]string{
	AttrSwitchCongestionSetting: "SwitchCongestionSetting", AttrCACongestionSetting: "CACongestionSetting",
	AttrCongestionControlTable: "CongestionControlTable",
}

// In names the attribute as a class does.
func (a Attr) In(class Class) string {
	if name, ok := congestionAttrNames[a]; ok && class == ClassCongestion {
		return name
	}
	return a.String()
}
