package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const congestionSample = `congestion_control TRUE
cc_key 0x5ec4e7
cc_sw_cong_setting_control_map 0x15
cc_sw_cong_setting_victim_mask 1fe
cc_sw_cong_setting_threshold 0x0F
cc_sw_cong_setting_marking_rate 10
cc_ca_cong_setting_control_map 0x0009
cc_ca_cong_setting_ccti_timer 0 150
cc_ca_cong_setting_ccti_timer	3  65535
cc_ca_cong_setting_ccti_min 3 2
cc_cct 0:0, 1:7,3:16383,
`

func TestCongestionOptionsSurviveBeingWritten(t *testing.T) {
	want := Congestion{
		On: true, Key: 0x5ec4e7, MaxOutstandingMADs: 500,
		Switch:  SwitchCongestion{ControlMap: 0x15, VictimMask: PortMask{30: 0x01, 31: 0xfe}, Threshold: 15, MarkingRate: 10},
		Adapter: AdapterCongestion{ControlMap: 9, Timer: [16]uint16{0: 150, 3: 65535}, Min: [16]uint8{3: 2}},
		Table:   []Delay{0, 0x4007, 0xffff},
	}
	c, warnings := mustLoad(t, congestionSample)
	wantWarnings(t, warnings)
	path := filepath.Join(t.TempDir(), "written.conf")
	if err := c.WriteFile(path); err != nil {
		t.Fatal(err)
	}
	written, _ := os.ReadFile(path)
	again, _ := mustLoad(t, string(written))
	if diff := cmp.Diff([]Congestion{want, want}, []Congestion{c.Congestion, again.Congestion}); diff != "" {
		t.Error(diff)
	}
	// OpenSM takes one SL a line.
	if !strings.Contains(string(written), "ccti_timer 0 150\ncc_ca_cong_setting_ccti_timer 3 65535\n") {
		t.Errorf("the SLs are not on lines of their own:\n%s", written)
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 || strings.Contains(c.Dump()+c.Settings()["cc_key"], "5ec4e7") {
		t.Errorf("the key is shown, or its file has mode %v", info.Mode())
	}
	if keyless, _ := mustLoad(t, "congestion_control TRUE\n"); keyless.Keeps(c.Guards()) == nil {
		t.Error("a file may lose its cc_key")
	}
	if c, _ = mustLoad(t, "", "--congestion_control", "--cc_key", "10"); c.Congestion.Key != 10 {
		t.Errorf("--cc_key 10 is %#x", c.Congestion.Key)
	}
}

func TestBadCongestionOptionsAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		"cc_key 0x5ec4e7z":                    "cc_key: not a key",
		"cc_cct 0:1,4:1":                      `shift "4" is outside 0 to 3`,
		"cc_cct 0:16384":                      `multiplier "16384" is outside 0 to 16383`,
		"cc_cct 7":                            "is not SHIFT:MULTIPLIER",
		"cc_ca_cong_setting_ccti_timer 150":   "write an SL and then its value",
		"cc_ca_cong_setting_ccti_min 16 1":    `SL "16" is outside 0 to 15`,
		"cc_ca_cong_setting_ccti_min 1 256":   `"256" is outside 0 to 255`,
		"cc_sw_cong_setting_threshold 16":     "is outside 0 to 15",
		"cc_sw_cong_setting_victim_mask 1-36": "is not a hexadecimal mask",
		"cc_sw_cong_setting_credit_mask 0x1" + strings.Repeat("0", 64): "more than 256 bits",
	} {
		if _, _, err := load(t, line+"\n"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "5ec4e7") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestCongestionSettingsWithoutEffectAreNamed(t *testing.T) {
	for content, want := range map[string]string{
		"cc_cct 0:0\n": "o.conf:1: cc_cct: it has no effect without congestion_control TRUE",
		congestionSample + "cc_sw_cong_setting_credit_mask 2\n":       "o.conf:12: cc_sw_cong_setting_credit_mask: it has no effect, since cc_sw_cong_setting_control_map lacks 0x2",
		congestionSample + "cc_ca_cong_setting_ccti_increase 4 1\n":   "it lacks 0x10, so the settings of SL 4 have no effect",
		congestionSample + "cc_ca_cong_setting_ccti_timer 0 1\n":      "o.conf:12: cc_ca_cong_setting_ccti_timer overrides the value at",
		"congestion_control TRUE\ncc_ca_cong_setting_control_map 1\n": "cc_cct: it is not set",
	} {
		_, warnings := mustLoad(t, content)
		wantWarnings(t, warnings, want)
	}
}
