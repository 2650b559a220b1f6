package main

// A metric is one kind of figure.
type metric struct {
	// name is for the JSON. A metric with parts has a figure for each, named "name/part".
	name, title string
	// higher is set where more is better.
	higher bool
}

func (m metric) of(part string) metric { return metric{name: m.name + "/" + part} }

// metrics is in the order of the tables.
var metrics []metric

func define(name, title string, higher bool) metric {
	metrics = append(metrics, metric{name, title, higher})
	return metrics[len(metrics)-1]
}

var (
	routePhase       = define("route_phase_seconds", "Routing in the daemon, from LIDs assigned to the first table write (s)", false)
	planTime         = define("plan_seconds", "weft route: routing and verifying (s)", false)
	routingTime      = define("routing_seconds", "weft route: routing alone (s)", false)
	entryTime        = define("routing_ns_per_entry", "weft route: routing time for each table entry (ns)", false)
	verifyTime       = define("verify_seconds", "weft route: verifying alone (s)", false)
	coreGain         = define("core_gain", "weft route: time on one core over that on all", true)
	plannedLoad      = define("planned_max_link_load", "weft route: most host pairs on one link", false)
	plannedBisection = define("planned_bisection", "weft route: bisection bandwidth (1 is ideal)", true)
	maxLinkLoad      = define("max_link_load", "Most host pairs on one link", false)
	bisection        = define("bisection", "Bisection bandwidth (1 is ideal)", true)
	worstShift       = define("worst_shift", "Most flows on a link in a shift", false)
	meanHops         = define("mean_hops", "Mean cables between switches on a route", false)
	bringUpTime      = define("bring_up_seconds", "Cold bring-up (s)", false)
	byPhase          = define("phase_seconds", "Cold bring-up by phase (s)", false)
	peakMemory       = define("peak_mib", "Peak memory in bring-up (MiB)", false)
	wireRate         = define("wire_smps_per_second", "The simulator's limit (SMPs a second)", true)
	bringUpSMPs      = define("smps", "SMPs sent in bring-up", false)
	byAttribute      = define("smps_by_attribute", "SMPs sent in bring-up, by attribute", false)
	overWire         = define("bring_up_over_wire", "Bring-up over the wire time of its SMPs", false)
	joinTime         = define("join_seconds", "Four joins for every host, until the tables are written (s)", false)
	joinPeakMemory   = define("join_peak_mib", "Peak memory by the last join (MiB)", false)
	pathRate         = define("paths_per_second", "Path queries answered in a second", true)
	busyPathWait     = define("busy_path_p99_seconds", "Path queries during a full sweep, 99th percentile (s)", false)
	busyPathWorst    = define("busy_path_max_seconds", "Path queries during a full sweep, the slowest (s)", false)
	sweepTime        = define("full_sweep_seconds", "Full sweep of a running fabric (s)", false)
	auditTime        = define("audit_seconds", "weft audit (s)", false)
	toolsTime        = define("diagnostics_seconds", "ibnetdiscover and dump_fts (s)", false)
	toolsOverAudit   = define("diagnostics_over_audit", "ibnetdiscover and dump_fts over weft audit", true)
	repairTime       = define("repair_seconds", "Repair of one cable, seen from the fabric (s)", false)
	earlyRepair      = define("early_repair_seconds", "The sweep that repairs a cable pulled at SUBNET UP (s)", false)
	repairSweep      = define("repair_sweep_seconds", "The repair's sweep (s)", false)
	repairByPhase    = define("repair_phase_seconds", "The repair's sweep by phase (s)", false)
	repairSMPs       = define("repair_smps", "SMPs sent in the repair", false)
	repairOverWire   = define("repair_over_wire", "The repair's sweep over the wire time of its SMPs", false)
	repairSlack      = define("repair_beyond_wire_seconds", "The repair's sweep less three times the wire time of its SMPs (s)", false)
	sweepOverRepair  = define("sweep_over_repair", "A full sweep over the repair's sweep", true)
	tenantJoin       = define("tenant_join_seconds", "One host joins a tenant (s)", false)
	tenantJoins      = define("tenant_joins_seconds", "Up to 1,000 hosts join tenants at once (s)", false)
	vportsTime       = define("vports_seconds", "Eight virtual ports on every host come up (s)", false)
	vportsSMPs       = define("vports_smps", "SMPs sent for them", false)
	vportsOverWire   = define("vports_over_wire", "Their time over the wire time of those SMPs", false)
	oneVPort         = define("vport_seconds", "One more virtual port, until it is seen Active (s)", false)
	slowestVPort     = define("vport_max_seconds", "The slowest of those in a run (s)", false)
	vportsMemory     = define("vports_peak_mib", "Peak memory by the last virtual port (MiB)", false)
	pollTime         = define("poll_seconds", "Poll of all ports' counters (s)", false)
	pollOverWire     = define("poll_over_wire", "The poll over the wire time of its queries", false)
	scrapeTime       = define("scrape_seconds", "Scrape of /metrics/ports (s)", false)
	scrapeSize       = define("scrape_mib", "Its text (MiB)", false)
	repairAlone      = define("repair_alone_seconds", "A repair's sweep between scrapes (s)", false)
	repairScraped    = define("repair_scraped_seconds", "A repair's sweep during a scrape (s)", false)
	restartAnswer    = define("restart_answer_seconds", "Restart, to the first answered path query (s)", false)
	restartTime      = define("restart_seconds", "Restart, to SUBNET UP (s)", false)
	restartChanges   = define("restart_changes", "LIDs moved, and LFT and P_Key blocks written, by a restart", false)
	idleCPU          = define("idle_cpu_percent", "Idle (% of one core)", false)
	earlyMemory      = define("faults_early_mib", "Memory in the first fifth of the faults (MiB)", false)
	lateMemory       = define("faults_late_mib", "Memory in the last fifth of the faults (MiB)", false)
	faultPeakMemory  = define("faults_peak_mib", "Peak memory by the last fault (MiB)", false)
)
