package simulation

import (
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
)

// followsUp reports whether the managers are to configure congestion control, and to disable FDR10.
func (w *world) followsUp() bool { return w.Seed%4 == 0 }

var followUpOptions = []string{
	"congestion_control TRUE", "cc_sw_cong_setting_control_map 0x10", "cc_sw_cong_setting_marking_rate 7", "cc_cct 0:0,0:7", "fdr10 2",
}

// judgeFollowUp returns a port that lacks those settings.
func (w *world) judgeFollowUp() error {
	if !w.followsUp() {
		return nil
	}
	for e := range w.design.EndPorts() {
		if e.Port == 0 && w.Congestion(e, mad.AttrSwitchCongestionSetting, 0)[75] != 7 || e.Port != 0 && w.Congestion(e, mad.AttrCongestionControlTable, 0)[7] != 7 {
			return fmt.Errorf("%s lacks its congestion settings", w.name(e))
		}
		if e.Port != 0 && w.Read(e, mad.AttrExtendedPortInfo, uint32(e.Port))[11] != 0 {
			return fmt.Errorf("%s has FDR10 enabled", w.name(e))
		}
	}
	return nil
}
