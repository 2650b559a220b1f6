// Package config holds every option once, and derives from that table the opensm.conf parser,
// the flags, their help, the file that -c writes and the reference page.
package config

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// A Config is a value for each option that weft honours. It is not changed once it is shared.
// The table in options.go says what the fields mean. A field that names an input file is empty
// if there is no such file to read.
type Config struct {
	// File is the opensm.conf that was read, if any.
	File string
	Once bool
	// Losses are the warnings about what the operator asks for and weft does not do, the gravest first.
	Losses []string

	GUID, SubnetPrefix, MKey, SMKey, SAKey uint64
	MKeyLeasePeriod                        uint16
	MKeyProtectionLevel                    uint8
	MKeyLookup, MKeyPerPort                bool

	LMC, SMSL                                                uint8
	LMCESP0, ReassignLIDs, HonorGUID2LIDFile, NoClientsRereg bool

	PacketLifeTime, SubnetTimeout                     uint8
	VLStallCount, LeafVLStallCount                    uint8
	HeadOfQueueLifetime, LeafHeadOfQueueLifetime      uint8
	LocalPhyErrorsThreshold, OverrunErrorsThreshold   uint8
	MaxOpVLs                                          uint8
	ForceLinkSpeed, ForceLinkSpeedExt, ForceLinkWidth uint8
	FDR10                                             uint8

	SweepInterval, TransactionTimeout, RebalanceDelay time.Duration
	LongTransactionTimeout                            time.Duration
	ForceHeavySweep, SweepOnTrap, Rebalance           bool
	TransactionRetries                                int
	MaxWireSMPs, MaxSwitchSMPs, SMPBatch              int

	PartitionConfigFile                    string
	PartEnforce, PartEnforceOverflow       string
	NoPartitionEnforcement, AllowBothPKeys bool
	KeepPKeyIndexes                        bool

	QoS, UseOptimizedSLVL, SuppressSL2VLMADStatusErrors bool
	QoSPolicyFile                                       string
	QoSAll, QoSCA, QoSSw0, QoSSwE, QoSRtr               PortQoS

	RoutingEngine                                            string
	RootGUIDFile, CNGUIDFile, IOGUIDFile, IDsGUIDFile        string
	GUIDRoutingOrderFile, PortProfIgnoreFile, HopWeightsFile string
	PortSearchOrderingFile, LIDMatrixDumpFile, LFTsFile      string
	TorusConfig                                              string
	ConnectRoots, PortShifting, GUIDRoutingOrderNoScatter    bool
	PortProfileSwitchNodes, AvoidThrottledLinks              bool
	ScatterPorts                                             uint32
	MaxReverseHops, RoutingVLs, NueMaxNumVLs, LashStartVL    int
	RoutingWorkers                                           int

	SMPriority                            uint8
	IgnoreOtherSM, SMInactive, StayMaster bool
	SMInfoPollingTimeout                  time.Duration
	PollingRetryNumber                    int
	// AllowedSMGUIDs is nil if any port may run another manager, and empty if none may.
	AllowedSMGUIDs []uint64

	Etcd Etcd

	SAWorkers                                             int
	MaxMsgFIFOTimeout                                     time.Duration
	SMAssignedGUID, MaxRateEnum                           uint8
	TrustModel                                            TrustModel
	SADBFile, PrefixRoutesFile                            string
	SADBDump, DropEventSubscriptions                      bool
	UseOriginalExtendedSARatesOnly                        bool
	DisableMulticast, UseMFTTop, ConsolidateIPv6SNMReq    bool
	IPoIBMCGroupCreationValidation, MCGroupJoinValidation bool

	Perfmgr, PerfmgrIgnoreCAs, PerfmgrLogErrors, PerfmgrXmitWaitLog bool
	EventDBDumpFile                                                 string
	PerfmgrQueryCPI, PerfmgrRedir, PerfmgrRmNodes                   bool
	PerfmgrSweepTimeS                                               time.Duration
	PerfmgrMaxOutstandingQueries                                    int
	PerfmgrXmitWaitThreshold                                        uint32

	MaxSymbolErrors, MaxLinkRecoveries, MaxLinkDowns, MaxRcvErrors uint32
	MaxIntegrityErrors, MaxBufferOverruns, MaxFECFailures          uint32
	MaxHeldPercent, HistoryMaxSize                                 int
	LinkCleanTime                                                  time.Duration
	BabblingPortPolicy                                             bool

	Congestion Congestion

	VirtEnabled, VirtDefaultHopLimit uint8

	APIListen, APITLSCert, APITLSKey, APIClientCA string

	LogFile, LogPrefix, LogFormat      string
	LogFlags                           uint8
	LogMaxSize                         int
	AccumLogFile, Daemon               bool
	Pidfile, StateDir, Listen, Console string
	DumpFilesDir, NodeNameMapName      string

	// given holds what the operator wrote, and absent the input files that do not exist, by option.
	given  map[string]setting
	absent map[string]string
	// digests stand for the contents of the input files, by option.
	digests map[string]uint64
	// filled lists the input files that were not empty.
	filled []string
	// tail is the last line of File, if it has no line end.
	tail string
}

// Values of virt_enabled.
const (
	IgnoreVPorts = iota
	DisableVPorts
	EnableVPorts
)

// A TrustModel is sa_enhanced_trust_model and the sa_etm_* options. A limit of 0 is none.
type TrustModel struct {
	On, AllowProxies, AllowAliases           bool
	MaxGroups, MaxServices, MaxSubscriptions int
}

// The values of FDR10.
const (
	LeaveFDR10 = iota
	EnableFDR10
	DisableFDR10
)

// A PortQoS is the qos_* options for one kind of port. MaxVLs 0, HighLimit -1 and nil mean not set.
type PortQoS struct {
	MaxVLs, HighLimit   int
	VLArbHigh, VLArbLow []Weight
	SL2VL               []uint8
}

// A Weight is one entry of a VL arbitration table.
type Weight struct{ VL, Weight uint8 }

// A setting is a value as it was written, and where: a line of a file, or a flag.
type setting struct {
	text, where string
	byFlag      bool
	// lines counts those of the file that set the option, and unended means that the file stops within the last.
	lines   int
	unended bool
}

func (s setting) with(text string) setting {
	s.text = text
	return s
}

// Default returns the configuration of a daemon that has no files and no flags.
func Default() *Config {
	c := &Config{given: map[string]setting{}, absent: map[string]string{}, digests: map[string]uint64{}}
	for _, o := range c.options() {
		if o.value == nil || o.input {
			continue
		}
		if err := o.value.parse(o.initial); err != nil {
			panic(fmt.Sprintf("the default of %s: %v", o.name, err))
		}
	}
	return c
}

// Given reports whether the operator spelled an option out, in a file or by a flag.
func (c *Config) Given(name string) bool {
	_, ok := c.given[name]
	return ok
}

// Changed reports whether an option has another value than its default.
func (c *Config) Changed(name string) bool {
	if !c.Given(name) {
		return false
	}
	stock := Default()
	return c.spell(c.options().find(name), true) != stock.spell(stock.options().find(name), true)
}

// Where names an option for a message, after the line or flag that set it.
func (c *Config) Where(name string) string {
	s, ok := c.given[name]
	switch {
	case !ok || s.where == "":
		return name
	case s.byFlag:
		return s.where
	}
	return s.where + ": " + name
}

// SilenceBudget is how long a standby waits for a master that does not answer but may be alive.
// Polling faster by default does not shorten it, since OpenSM can be busy routing for that long.
func (c *Config) SilenceBudget() time.Duration {
	interval := c.SMInfoPollingTimeout
	if !c.Given("sminfo_polling_timeout") {
		interval = stockPollingTimeout
	}
	return interval * time.Duration(c.PollingRetryNumber)
}

// MKeys says which M_Key each port is to have.
func (c *Config) MKeys() mkeys.Scheme {
	if c.MKey == 0 {
		return mkeys.Scheme{}
	}
	return mkeys.Scheme{Key: c.MKey, PerPort: c.MKeyPerPort, Silent: c.MKeyProtectionLevel >= mad.MKeyProtectsReads}
}

// Engines splits RoutingEngine into names.
func (c *Config) Engines() []string {
	return strings.Fields(strings.ReplaceAll(c.RoutingEngine, ",", " "))
}

// DumpDirectory is where dump files go.
func (c *Config) DumpDirectory() string {
	return cmp.Or(c.DumpFilesDir, os.Getenv("OSM_TMP_DIR"), "/var/log")
}

// With returns a copy in which one option has another value. It refuses options that weft
// does not honour, that are read only at start, or on which the meaning of other files depends.
func (c *Config) With(name, text string) (*Config, error) {
	next := *c
	next.given = maps.Clone(c.given)
	table := next.options()
	o := table.find(name)
	switch {
	case o == nil:
		return nil, fmt.Errorf("unknown option %s%s", textfile.Quote(name), textfile.Suggest(name, table.names()...))
	case o.value == nil:
		return nil, fmt.Errorf("%s cannot be set: %s", name, o.help)
	case o.startOnly:
		return nil, fmt.Errorf("%s is read only when weft starts", name)
	case o.input || name != "routing_workers" && slices.Contains([]string{partitionSection, qosSection, routingSection}, o.section):
		return nil, fmt.Errorf("%s is checked together with the policy files; put it in opensm.conf and reload", name)
	}
	if err := next.set(o, setting{text: text}); err != nil {
		return nil, err
	}
	next.deriveDefaults()
	return &next, nil
}

// deriveDefaults makes an M_Key worth having: hosts cannot read it, and switch ports never stop checking.
func (c *Config) deriveDefaults() {
	level, overflow := uint8(0), "open"
	if c.MKey != 0 {
		level, overflow = 1, "enforce"
	}
	if !c.Given("m_key_protection_level") {
		c.MKeyProtectionLevel = level
	}
	// A port's key follows from its GUID, which at a higher level it tells only to whoever has that key.
	if c.MKeys().PerPort {
		c.MKeyProtectionLevel = min(c.MKeyProtectionLevel, 1)
	}
	if !c.Given("part_enforce_overflow") {
		c.PartEnforceOverflow = overflow
	}
}

// Tunable refuses the options that change what the fabric holds: set without a file, the next reload would undo that.
func (c *Config) Tunable(name string) error {
	o := c.options().find(name)
	if o == nil || o.value == nil || o.startOnly || o.section == sweepSection && name != "sweep_interval" || o.section == counterSection || o.section == healthSection ||
		slices.Contains([]string{"routing_workers", "sa_workers", "max_msg_fifo_timeout", "sm_priority", "stay_master", "log_flags"}, name) {
		return nil // With says what is wrong with the first three kinds
	}
	return fmt.Errorf("%s cannot be tuned; put it in opensm.conf and reload", name)
}

func (c *Config) set(o *option, s setting) error {
	c.given[o.name] = s
	if o.value == nil {
		return nil
	}
	err := o.value.parse(s.text)
	switch {
	case err != nil && o.secret:
		return fmt.Errorf("%s: not a key; write 0x and up to 16 hexadecimal digits", c.Where(o.name))
	case err != nil:
		return fmt.Errorf("%s: %w", c.Where(o.name), err)
	}
	return nil
}
