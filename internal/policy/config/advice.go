package config

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/text/textfile"
)

// OpenSM's defaults, which its stock files spell out.
const (
	stockWireSMPs       = 4
	stockPollingTimeout = 10 * time.Second
)

// adaptiveEngines are those of NVIDIA's manager. They leave balance to the switches, so their namesakes
// with fixed routes are a poor stand-in.
var adaptiveEngines = []string{"ar_updn", "ar_ftree", "ar_minhop", "ar_dor", "ar_torus", "dfp", "dfp2"}

// advise says what will not happen as written, and settles options that depend on each other.
func (l *loader) advise() {
	c := l.config
	level := c.MKeyProtectionLevel
	c.deriveDefaults()
	l.advisePerPort(level)
	l.findLosses()
	if c.MKey != 0 && c.MKeyProtectionLevel == 0 {
		l.warn("m_key_protection_level", "at 0 any host can read the M_Key; write 1, which is the default")
	}
	if c.MKey != 0 && c.PartEnforceOverflow == "open" {
		l.warn("part_enforce_overflow", "a host with more P_Keys than its switch port holds can send into any partition; write enforce, which is the default")
	}
	if c.TrustModel.On && !c.Changed("sa_key") {
		l.warn("sa_enhanced_trust_model", "anybody knows the default sa_key, so no request is trusted; set a secret one for tools such as saquery")
	}
	if c.MaxWireSMPs == stockWireSMPs && !c.given["max_wire_smps"].byFlag {
		l.warn("max_wire_smps", "OpenSM's default of %d is honoured; without this line the window adapts up to %s, and large fabrics come up sooner",
			stockWireSMPs, l.table.find("max_wire_smps").initial)
	}
	if c.SMInfoPollingTimeout == stockPollingTimeout {
		l.warn("sminfo_polling_timeout", "OpenSM's default of %v is honoured; without this line a standby polls every second, and replaces a dead master sooner",
			stockPollingTimeout)
	}
	l.fitLease()
	l.adviseOnCongestion()
}

// advisePerPort takes the protection level that was asked for.
func (l *loader) advisePerPort(level uint8) {
	// Whoever has one port's key can try this many secrets on a few graphics cards.
	const guessable = 1 << 52
	switch c := l.config; {
	case !c.MKeyPerPort:
		return
	case c.MKey == 0:
		l.lose("m_key_per_port", "there is no m_key to derive the keys from, so ports get none")
		return
	case c.MKey < guessable || c.MKey == math.MaxUint64:
		l.warn("m_key", "it can be guessed from one port's key; use 16 random hexadecimal digits, as from openssl rand -hex 8")
	}
	if level > 1 {
		l.lose("m_key_protection_level", "ports get level 1, so hosts can read their settings but neither change them nor read keys: "+
			"with m_key_per_port, level %d would lock out a standby and any port whose cable is moved", level)
	}
}

func (l *loader) lose(name, format string, args ...any) {
	l.config.Losses = append(l.config.Losses, l.config.Where(name)+": "+fmt.Sprintf(format, args...))
}

func (l *loader) findLosses() {
	loseAll := func(vendors bool) {
		for _, o := range l.table {
			if o.support == unsupported && (o.section == vendorSection) == vendors && l.asksFor(o) {
				l.lose(o.name, "not supported: %s", o.help)
			}
		}
	}
	loseAll(true)
	l.replaceAdaptiveEngines()
	loseAll(false)
	if console := l.config.Console; console != "off" && console != "local" {
		l.lose("console", "not supported: there is no telnet console; use weft ctl")
	}
}

// asksFor reports whether an unsupported option is set to something that weft does not do anyway.
func (l *loader) asksFor(o *option) bool {
	s, given := l.config.given[o.name]
	switch {
	case strings.HasPrefix(o.initial, stockDirectory) && (!given || isStock(o, s.text)):
		return !missing(cmp.Or(s.text, locate(o.initial)))
	case !given || strings.EqualFold(s.text, o.initial):
		return false
	}
	return o.initial == "TRUE" || !isOff(s.text)
}

func (l *loader) replaceAdaptiveEngines() {
	engines := l.config.Engines()
	for i, name := range engines {
		if slices.Contains(adaptiveEngines, name) {
			l.lose("routing_engine", "%s runs as auto; adaptive routing is not configured", textfile.Quote(name))
			engines[i] = "auto"
		}
	}
	l.config.RoutingEngine = strings.Join(engines, ",")
}

// fitLease makes sweeps renew the M_Key lease before it ends, by OpenSM's rule.
func (l *loader) fitLease() {
	c := l.config
	lease := time.Duration(c.MKeyLeasePeriod) * time.Second
	if c.MKeyProtectionLevel == 0 || lease == 0 {
		return
	}
	if c.SweepInterval == 0 {
		c.SweepInterval = max(lease-time.Second, time.Second)
		l.warn("sweep_interval", "set to %v, since sweeps renew the M_Key lease", c.SweepInterval)
	}
	if c.SweepInterval >= lease {
		c.MKeyLeasePeriod = uint16(min(c.SweepInterval/time.Second+1, math.MaxUint16))
		l.warn("m_key_lease_period", "raised to %d, to outlast sweep_interval", c.MKeyLeasePeriod)
	}
}
