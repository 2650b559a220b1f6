package config

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/text/textfile"
)

const (
	congestionSection = "Congestion control"
	switchPrefix      = "cc_sw_cong_setting_"
	adapterPrefix     = "cc_ca_cong_setting_"
	// maxDelays is the longest table that OpenSM writes.
	maxDelays = 128
)

// Congestion is the cc_* options.
type Congestion struct {
	On                 bool
	Key                uint64
	MaxOutstandingMADs int
	Switch             SwitchCongestion
	Adapter            AdapterCongestion
	Table              []Delay
}

// SwitchCongestion is the fields of a SwitchCongestionSetting.
type SwitchCongestion struct {
	ControlMap                                 uint32
	VictimMask, CreditMask                     PortMask
	Threshold, PacketSize, StarvationThreshold uint8
	ReturnDelay                                Delay
	MarkingRate                                uint16
}

// The bits of a switch's ControlMap, which say which of the other fields it is to take.
const (
	UsesVictimMask = 1 << iota
	UsesCreditMask
	UsesThreshold
	UsesStarvation
	UsesMarkingRate
)

// AdapterCongestion is the fields of a CACongestionSetting. ControlMap has a bit for each SL that it is to take.
type AdapterCongestion struct {
	PortControl, ControlMap         uint16
	Timer                           [16]uint16
	Increase, TriggerThreshold, Min [16]uint8
}

// A PortMask is a big-endian number with a bit for each port of a switch.
type PortMask [32]byte

// A Delay is an entry of a congestion control table, as on the wire: a shift of 2 bits and a multiplier of 14.
type Delay uint16

const multiplierBits = 14

func (d Delay) String() string { return fmt.Sprintf("%d:%d", d>>multiplierBits, d%(1<<multiplierBits)) }

func congestionOptions(c *Congestion) table {
	sw, ca := &c.Switch, &c.Adapter
	key := secretKey("cc_key", &c.Key, "0", "CC_Key that the devices have; as with OpenSM, it is used and never set").flag("cc_key", "")
	key.value.form = "KEY" // OpenSM reads this flag, unlike the other keys', as decimal without 0x
	return table{
		honour("congestion_control", boolean(&c.On), "FALSE", "give switches and adapters the settings below").turnedOnBy("congestion_control", ""),
		key,
		honour("cc_max_outstanding_mads", number(&c.MaxOutstandingMADs, 1, maxWindow).orElse("500"), "500", "most unanswered congestion control MADs"),
		honour(switchPrefix+"control_map", bitMap(&sw.ControlMap, 0x1f), "0", "what switches take, as a sum of 1 (victim_mask), 2 (credit_mask), 4 (threshold and packet_size), 8 (credit_starvation_*) and 0x10 (marking_rate)"),
		honour(switchPrefix+"victim_mask", portMask(&sw.VictimMask), "0", "a bit for each switch port that marks packets even as the victim of congestion, in hexadecimal"),
		honour(switchPrefix+"credit_mask", portMask(&sw.CreditMask), "0", "a bit for each switch port that applies credit starvation, in hexadecimal"),
		honour(switchPrefix+"threshold", number(&sw.Threshold, 0, 15), "0", "how readily switches mark packets, from 0 (never) to 15"),
		honour(switchPrefix+"packet_size", number(&sw.PacketSize, 0, math.MaxUint8), "0", "packets of fewer credits than this, at 64 bytes each, are not marked"),
		honour(switchPrefix+"credit_starvation_threshold", number(&sw.StarvationThreshold, 0, 15), "0", "how readily switches hold credits back, from 0 (never) to 15"),
		honour(switchPrefix+"credit_starvation_return_delay", bind(&sw.ReturnDelay, "DELAY", parseDelay, Delay.String), "0:0", "how long they hold them back, as SHIFT:MULTIPLIER"),
		honour(switchPrefix+"marking_rate", number(&sw.MarkingRate, 0, math.MaxUint16), "0", "mean number of packets between two that are marked"),
		honour(adapterPrefix+"port_control", bitMap(&ca.PortControl, 1), "0", "adapters slow down single queue pairs (0) or a whole SL (1)"),
		honour(adapterPrefix+"control_map", bitMap(&ca.ControlMap, math.MaxUint16), "0", "a bit for each SL whose settings adapters take"),
		bySL(adapterPrefix+"ccti_timer", &ca.Timer, "time after which an adapter steps back one entry in its table, in units of 1.024 us"),
		bySL(adapterPrefix+"ccti_increase", &ca.Increase, "entries that it steps forward for each notice of congestion"),
		bySL(adapterPrefix+"trigger_threshold", &ca.TriggerThreshold, "entry at which it logs an event"),
		bySL(adapterPrefix+"ccti_min", &ca.Min, "lowest entry that it uses"),
		honour("cc_cct", list(&c.Table, maxDelays, parseDelay), null, "the adapters' table of delays between packets: up to 128 of SHIFT:MULTIPLIER, separated by commas"),
	}
}

func bitMap[T integer](field *T, all uint64) *value {
	v := number(field, 0, all)
	v.format = func() string { return fmt.Sprintf("%#x", uint64(*field)) }
	v.instead = func(s string) string {
		n, err := textfile.Number(s, 0, math.MaxUint32)
		if err != nil {
			return ""
		}
		return fmt.Sprintf("%#x", n&all) // the other bits are reserved
	}
	return v
}

// portMask takes hexadecimal digits even without 0x, as OpenSM does.
func portMask(field *PortMask) *value {
	return bind(field, "MASK", func(s string) (mask PortMask, err error) {
		digits := strings.TrimPrefix(strings.ToLower(s), "0x")
		significant := strings.TrimLeft(digits, "0")
		if len(significant) > 2*len(mask) {
			return mask, fmt.Errorf("%s has more than %d bits", textfile.Quote(s), 8*len(mask))
		}
		padded := strings.Repeat("0", 2*len(mask)-len(significant)) + significant
		if _, err := hex.Decode(mask[:], []byte(padded)); err != nil || digits == "" {
			return mask, fmt.Errorf("%s is not a hexadecimal mask, such as 0x1e for ports 1 to 4", textfile.Quote(s))
		}
		return mask, nil
	}, func(mask PortMask) string {
		return "0x" + cmp.Or(strings.TrimLeft(hex.EncodeToString(mask[:]), "0"), "0")
	})
}

func parseDelay(s string) (Delay, error) {
	n, err := parsePair(s, [2]string{"shift", "multiplier"}, [2]uint64{3, 1<<multiplierBits - 1})
	return Delay(n[0]<<multiplierBits | n[1]), err
}

// lineSeparator joins, in one spelling, the lines of an option that a file may repeat.
const lineSeparator = ", "

// bySL is an option that is repeated, with an SL before each value.
func bySL[T uint8 | uint16](name string, field *[16]T, help string) *option {
	parseLine := func(line string) error {
		words := strings.Fields(line)
		if len(words) != 2 {
			return errors.New("write an SL and then its value, on a line for each SL")
		}
		sl, err := textfile.Number(words[0], 0, uint64(len(field)-1))
		if err != nil {
			return fmt.Errorf("SL %w", err)
		}
		n, err := wholeNumber(words[1], 0, uint64(^T(0)))
		if err == nil {
			field[sl] = T(n)
		}
		return err
	}
	o := honour(name, &value{
		form: "SL N",
		parse: func(s string) (err error) {
			for line := range strings.SplitSeq(s, lineSeparator) {
				err = cmp.Or(err, parseLine(line))
			}
			return err
		},
		format: func() string {
			var lines []string
			for sl, n := range field {
				if n != 0 {
					lines = append(lines, fmt.Sprintf("%d %d", sl, n))
				}
			}
			return cmp.Or(strings.Join(lines, lineSeparator), "0 0")
		},
	}, "0 0", "an SL, and the "+help)
	o.repeated = true
	return o
}

// adviseOnCongestion names the settings that no device would take.
func (l *loader) adviseOnCongestion() {
	c := l.config
	cc := &c.Congestion
	if !cc.On {
		if i := slices.IndexFunc(l.table, func(o *option) bool { return o.section == congestionSection && c.Changed(o.name) }); i >= 0 {
			l.warn(l.table[i].name, "it has no effect without congestion_control TRUE")
		}
		return
	}
	for _, field := range []struct {
		name string
		bit  uint32
	}{
		{"victim_mask", UsesVictimMask}, {"credit_mask", UsesCreditMask}, {"threshold", UsesThreshold}, {"packet_size", UsesThreshold},
		{"credit_starvation_threshold", UsesStarvation}, {"credit_starvation_return_delay", UsesStarvation}, {"marking_rate", UsesMarkingRate},
	} {
		if cc.Switch.ControlMap&field.bit == 0 && c.Changed(switchPrefix+field.name) {
			l.warn(switchPrefix+field.name, "it has no effect, since %scontrol_map lacks %#x", switchPrefix, field.bit)
		}
	}
	ca := &cc.Adapter
	for sl := range ca.Timer {
		if ca.ControlMap>>sl&1 == 0 && (ca.Timer[sl] != 0 || ca.Increase[sl]|ca.TriggerThreshold[sl]|ca.Min[sl] != 0) {
			l.warn(adapterPrefix+"control_map", "it lacks %#x, so the settings of SL %d have no effect", 1<<sl, sl)
		}
	}
	if len(cc.Table) == 0 && ca.ControlMap != 0 {
		l.warn("cc_cct", "it is not set, so adapters get an empty table and never slow down")
	}
}
