package config

import "math"

const (
	sweepSection     = "Sweeps and pacing"
	counterSection   = "Port counters"
	healthSection    = "Bad links"
	partitionSection = "Partitions"
	qosSection       = "QoS"
	routingSection   = "Routing"
	vendorSection    = "NVIDIA's manager"
)

// options is the table: every option of OpenSM 3.3.23, and weft's own, bound to the fields of c.
func (c *Config) options() table {
	var t table
	t.add("Addresses and keys",
		honour("guid", hex64(&c.GUID), "0", "GUID of the local port to manage from; 0 picks the first InfiniBand port with a link").flag("guid", "g").atStart(),
		honour("subnet_prefix", hex64(&c.SubnetPrefix), "0xfe80000000000000", "upper half of every port's GID").flag("subnet_prefix", "").guard(),
		honour("lmc", number(&c.LMC, 0, 7), "0", "give each adapter port 2^N LIDs").flag("lmc", "l").guard(),
		honour("lmc_esp0", boolean(&c.LMCESP0), "FALSE", "apply lmc to the enhanced port 0 of switches too").guard(),
		honour("reassign_lids", boolean(&c.ReassignLIDs), "FALSE", "number all ports afresh, which disturbs their traffic").turnedOnBy("reassign_lids", "r"),
		honour("honor_guid2lid_file", boolean(&c.HonorGUID2LIDFile), "FALSE", "prefer the LIDs in guid2lid to those that ports hold").turnedOnBy("honor_guid2lid", "x"),
		honour("sm_sl", number(&c.SMSL, 0, 15), "0", "SL on which ports reach the manager").flag("sm_sl", ""),
		honour("no_clients_rereg", boolean(&c.NoClientsRereg), "FALSE", "never ask hosts to register with the SA again"),
		secretKey("m_key", &c.MKey, "0", "M_Key that protects every port's settings; 0 for none"),
		honour("m_key_lease_period", number(&c.MKeyLeasePeriod, 0, math.MaxUint16), "0", "seconds until a port that hears no manager drops its protection; 0 for never"),
		honour("m_key_protection_level", number(&c.MKeyProtectionLevel, 0, 3).orElse("2"), "0", "0 protects writes, 1 also hides the key, 2 and 3 also protect reads; with an m_key the default is 1").derive().guardUnless("0"),
		honour("m_key_lookup", boolean(&c.MKeyLookup), "TRUE", "try the keys in guid2mkey on ports that do not answer"),
		honour("m_key_per_port", boolean(&c.MKeyPerPort), "FALSE", "give each port an M_Key of its own, derived from m_key and its GUID").weftOnly().guardUnless("FALSE"),
		secretKey("sm_key", &c.SMKey, "1", "key that managers of this subnet share").flag("smkey", "k"),
		secretKey("sa_key", &c.SAKey, "1", "key that makes an SA request trusted"),
	)
	t.add("Links",
		honour("packet_life_time", number(&c.PacketLifeTime, 0, 31).orElse("31"), "18", "a packet may stay in a switch for 4.096 us times 2^N; 20 and above for ever"),
		honour("subnet_timeout", number(&c.SubnetTimeout, 0, 31).orElse("31"), "18", "a packet crosses the subnet within 4.096 us times 2^N"),
		honour("head_of_queue_lifetime", number(&c.HeadOfQueueLifetime, 0, 31).orElse("31"), "18", "a packet may head a queue between switches for 4.096 us times 2^N; 20 and above for ever"),
		honour("leaf_head_of_queue_lifetime", number(&c.LeafHeadOfQueueLifetime, 0, 31).orElse("31"), "16", "head_of_queue_lifetime for switch ports that face an adapter or router"),
		honour("vl_stall_count", number(&c.VLStallCount, 0, 7).orElse("7"), "7", "packets dropped in a row that stall a VL between switches"),
		honour("leaf_vl_stall_count", number(&c.LeafVLStallCount, 0, 7).orElse("7"), "7", "vl_stall_count for switch ports that face an adapter or router"),
		honour("local_phy_errors_threshold", number(&c.LocalPhyErrorsThreshold, 0, 15).orElse("15"), "8", "physical errors at which a port sends trap 129"),
		honour("overrun_errors_threshold", number(&c.OverrunErrorsThreshold, 0, 15).orElse("15"), "8", "buffer overruns at which a port sends trap 130"),
		honour("max_op_vls", number(&c.MaxOpVLs, 1, 5).orElse("5"), "5", "most data VLs on a link: 1 to 5 for 1, 2, 4, 8 and 15"),
		honour("force_link_speed", code(&c.ForceLinkSpeed, 7, 15).orElse("15"), "15", "speeds to enable, as a sum of 1 (SDR), 2 (DDR) and 4 (QDR); 15 for all, 0 to leave them"),
		honour("force_link_speed_ext", code(&c.ForceLinkSpeedExt, 15, 30, 31).orElse("31"), "31", "extended speeds to enable, as a sum of 1 (FDR), 2 (EDR), 4 (HDR) and 8 (NDR); 30 for none, 31 for all, 0 to leave them"),
		honour("force_link_width", code(&c.ForceLinkWidth, 31, 255).orElse("255"), "255", "widths to enable, as a sum of 1 (1x), 2 (4x), 4 (8x), 8 (12x) and 16 (2x); 255 for all, 0 to leave them"),
		honour("fdr10", number(&c.FDR10, 0, 2).orElse("1"), "1", "1 enables FDR10 and 2 disables it, from when a link next trains; 0 sends no MAD about it; unless it is given, links faster than FDR10 are left alone").derive(),
		lacking("enable_quirks", "FALSE", "its one quirk, an MTU of 1024 on paths to InfiniHost (Tavor) adapters, is for hardware of 2003"),
	)
	t.add(sweepSection,
		honour("sweep_interval", seconds(&c.SweepInterval, 0), "10", "seconds between checks for changes that no trap reported; 0 for none").flag("sweep", "s"),
		honour("force_heavy_sweep", boolean(&c.ForceHeavySweep), "FALSE", "discover the whole fabric at every sweep"),
		honour("sweep_on_trap", boolean(&c.SweepOnTrap), "TRUE", "sweep as soon as a trap reports a change"),
		honour("rebalance", boolean(&c.Rebalance), "TRUE", "move routes towards balance when cables or hosts have changed").weftOnly(),
		honour("rebalance_delay", seconds(&c.RebalanceDelay, 0), "5", "seconds that the cabling must be steady before rebalancing").weftOnly(),
		honour("transaction_timeout", milliseconds(&c.TransactionTimeout, 1), "200", "milliseconds to wait for the answer to an SMP").flag("timeout", "t"),
		honour("transaction_retries", number(&c.TransactionRetries, 0, 1000).orElse("1000"), "3", "times to repeat an SMP that got no answer").flag("retries", ""),
		honour("max_wire_smps", window(&c.MaxWireSMPs).orElse("0"), "128", "ceiling of the adaptive number of unanswered SMPs; 0 for the most, 4096").flag("maxsmps", "n"),
		honour("max_switch_smps", number(&c.MaxSwitchSMPs, 1, maxWindow), "2", "most unanswered SMPs for one switch").weftOnly(),
		honour("smp_batch", number(&c.SMPBatch, 1, maxWindow), "32", "SMPs that an actor hands over at a time").weftOnly(),
		noMeaning("max_wire_smps2", "4", "the window adapts to loss and latency by itself"),
		noMeaning("max_smps_timeout", "600000", "the window adapts to loss and latency by itself"),
		honour("long_transaction_timeout", milliseconds(&c.LongTransactionTimeout, 0), "500", "milliseconds to wait for the answer to an optimized SL-to-VL write, if that is longer"),
		noMeaning("exit_on_fatal", "TRUE", "weft names a duplicate GUID or a bad link and configures the rest").turnedOffBy("stay_on_fatal", "y"),
	)
	t.add(partitionSection,
		inputFile("partition_config_file", &c.PartitionConfigFile, stockDirectory+"partitions.conf", "partitions and their members").flag("Pconfig", "P").guard(),
		honour("part_enforce", choice(&c.PartEnforce, "both", "in", "out", "off"), "both", "directions in which switch ports that face end ports check P_Keys").flag("part_enforce", "Z").guardUnless("off"),
		honour("no_partition_enforcement", boolean(&c.NoPartitionEnforcement), "FALSE", "the same as part_enforce off").turnedOnBy("no_part_enforce", "N").guardUnless("TRUE"),
		honour("part_enforce_overflow", choice(&c.PartEnforceOverflow, "open", "enforce"), "open", "where a switch port cannot hold its end port's keys: open stops checking there, enforce checks with the keys that fit; with an m_key the default is enforce").weftOnly().derive().guardUnless("open"),
		honour("allow_both_pkeys", boolean(&c.AllowBothPKeys), "FALSE", "let a port hold the full and the limited key of one partition").turnedOnBy("allow_both_pkeys", "W"),
		honour("keep_pkey_indexes", boolean(&c.KeepPKeyIndexes), "TRUE", "leave each P_Key at its index; with FALSE, tables have no gaps, and keys move under the queue pairs that use them"),
	)
	t.add(qosSection,
		honour("qos", boolean(&c.QoS), "FALSE", "program SL-to-VL and arbitration tables, and apply the QoS policy to paths").turnedOnBy("qos", "Q"),
		inputFile("qos_policy_file", &c.QoSPolicyFile, stockDirectory+"qos-policy.conf", "QoS levels and the paths that get them").flag("qos_policy_file", "Y"),
		honour("use_optimized_slvl", boolean(&c.UseOptimizedSLVL), "FALSE", "write many SL-to-VL tables with one SMP on switches that offer it"),
		honour("suppress_sl2vl_mad_status_errors", boolean(&c.SuppressSL2VLMADStatusErrors), "FALSE", "do not report ports that refuse their SL-to-VL table"),
	)
	t.add(qosSection, portQoSOptions("qos_", "ports whose kind has no setting", &c.QoSAll)...)
	t.add(qosSection, portQoSOptions("qos_ca_", "adapters", &c.QoSCA)...)
	t.add(qosSection, portQoSOptions("qos_sw0_", "port 0 of switches", &c.QoSSw0)...)
	t.add(qosSection, portQoSOptions("qos_swe_", "external switch ports", &c.QoSSwE)...)
	t.add(qosSection, portQoSOptions("qos_rtr_", "routers", &c.QoSRtr)...)
	t.add(routingSection,
		honour("routing_engine", text(&c.RoutingEngine, "ENGINES"), null, "engines to try in turn, separated by commas; auto if not set").flag("routing_engine", "R"),
		honour("routing_vls", number(&c.RoutingVLs, 1, 15), "1", "most VLs that auto may use").flag("routing-vls", "").weftOnly(),
		honour("routing_workers", number(&c.RoutingWorkers, 0, 1024), "0", "cores to route on; 0 for all").weftOnly(),
		inputFile("root_guid_file", &c.RootGUIDFile, null, "GUIDs of the root switches").flag("root_guid_file", "a"),
		inputFile("cn_guid_file", &c.CNGUIDFile, null, "port GUIDs of the compute nodes").flag("cn_guid_file", "u"),
		inputFile("io_guid_file", &c.IOGUIDFile, null, "port GUIDs of the I/O nodes").flag("io_guid_file", "G"),
		inputFile("ids_guid_file", &c.IDsGUIDFile, null, "numbers that order switches in place of their GUIDs").flag("ids_guid_file", "m"),
		inputFile("guid_routing_order_file", &c.GUIDRoutingOrderFile, null, "port GUIDs in the order in which to route them").flag("guid_routing_order_file", "X"),
		inputFile("port_prof_ignore_file", &c.PortProfIgnoreFile, null, "ports to leave out of load balancing").flag("ignore_guids", "i"),
		inputFile("hop_weights_file", &c.HopWeightsFile, null, "cost of leaving by each switch port").flag("hop_weights_file", "w"),
		inputFile("port_search_ordering_file", &c.PortSearchOrderingFile, null, "order in which to try each switch's ports; also spelled dimn_ports_file").flag("port_search_ordering_file", "O"),
		inputFile("lid_matrix_dump_file", &c.LIDMatrixDumpFile, null, "hop counts for the file engine").flag("lid_matrix_file", "M"),
		inputFile("lfts_file", &c.LFTsFile, null, "forwarding tables for the file engine").flag("lfts_file", "U"),
		inputFile("torus_config", &c.TorusConfig, stockDirectory+"torus-2QoS.conf", "the torus, for torus-2QoS").flag("torus_config", ""),
		honour("connect_roots", boolean(&c.ConnectRoots), "FALSE", "route between root switches too").turnedOnBy("connect_roots", "z"),
		honour("max_reverse_hops", number(&c.MaxReverseHops, 0, math.MaxUint16), "0", "warn if a route between I/O nodes takes more hops against the tree").flag("max_reverse_hops", "H"),
		honour("port_shifting", boolean(&c.PortShifting), "FALSE", "stagger the choice of ports from switch to switch").turnedOnBy("port-shifting", ""),
		honour("scatter_ports", number(&c.ScatterPorts, 0, math.MaxUint32), "0", "seed for choosing among equal ports at random; 0 chooses in turn").flag("scatter-ports", ""),
		honour("guid_routing_order_no_scatter", boolean(&c.GUIDRoutingOrderNoScatter), "FALSE", "do not scatter the ports in guid_routing_order_file").turnedOnBy("guid_routing_order_no_scatter", ""),
		honour("port_profile_switch_nodes", boolean(&c.PortProfileSwitchNodes), "FALSE", "count routes to switches as load"),
		honour("avoid_throttled_links", boolean(&c.AvoidThrottledLinks), "FALSE", "count a cable that is slower than its neighbours as twice as long"),
		honour("nue_max_num_vls", number(&c.NueMaxNumVLs, 0, 15).orElse("0"), "1", "most VLs that nue may use; 0 for all that the ports have").flag("nue_max_num_vls", ""),
		honour("lash_start_vl", number(&c.LashStartVL, 0, 14), "0", "first VL that lash uses").flag("lash_start_vl", ""),
		noMeaning("nue_include_switches", "FALSE", "weft's nue always keeps the switches' own traffic free of credit loops"),
		noMeaning("quasi_ftree_indexing", "FALSE", "it chooses where OpenSM's ftree begins to number switches, and weft's numbers them in another way"),
		noMeaning("do_mesh_analysis", "FALSE", "weft recognises meshes from their cabling").turnedOnBy("do_mesh_analysis", ""),
		noMeaning("use_ucast_cache", "FALSE", "weft always keeps the routes that still work").turnedOnBy("ucast_cache", "A"),
	)
	t.add("Failover",
		honour("sm_priority", number(&c.SMPriority, 0, 15), "0", "rank among managers; the highest becomes master").flag("priority", "p"),
		honour("stay_master", boolean(&c.StayMaster), "FALSE", "do not hand over when a manager of higher priority returns").weftOnly(),
		honour("ignore_other_sm", boolean(&c.IgnoreOtherSM), "FALSE", "act as master whatever other managers there are"),
		honour("allowed_sm_guids", guidList(&c.AllowedSMGUIDs), null, "port GUIDs of the other managers to heed, separated by commas; 0 for none, any if not set").weftOnly().guard(),
		honour("sm_inactive", boolean(&c.SMInactive), "FALSE", "start in the not-active state").turnedOnBy("inactive", "I").atStart(),
		honour("sminfo_polling_timeout", milliseconds(&c.SMInfoPollingTimeout, 1), "1000", "milliseconds between a standby's polls of the master").derive(),
		honour("polling_retry_number", number(&c.PollingRetryNumber, 0, 10_000).orElse("10000"), "4", "polling periods after which a silent master counts as dead; each is 10 s unless sminfo_polling_timeout is given"),
	)
	t.add("Shared state", etcdOptions(&c.Etcd)...)
	t.add("Subnet administration",
		honour("sa_workers", number(&c.SAWorkers, 0, 1024), "0", "cores that answer SA queries; 0 for all").weftOnly(),
		noMeaning("single_thread", "FALSE", "sa_workers sets how many cores answer queries"),
		honour("max_msg_fifo_timeout", milliseconds(&c.MaxMsgFIFOTimeout, 0).orElse("0"), "10000", "milliseconds after which a waiting SA request is dropped; 0 for never"),
		inputFile("sa_db_file", &c.SADBFile, null, "groups, services and subscriptions to start with").flag("sadb_file", "S").atStart(),
		honour("sa_db_dump", boolean(&c.SADBDump), "FALSE", "keep opensm-sa.dump current in dump_files_dir"),
		honour("sm_assigned_guid", hex8(&c.SMAssignedGUID), "0", "byte that sets this subnet's generated alias GUIDs apart"),
		honour("drop_event_subscriptions", boolean(&c.DropEventSubscriptions), "FALSE", "forget the subscriptions and services of a port that leaves"),
		honour("use_original_extended_sa_rates_only", boolean(&c.UseOriginalExtendedSARatesOnly), "FALSE", "answer only with rate codes up to 18, for old drivers"),
		honour("max_rate_enum", number(&c.MaxRateEnum, 2, 63).orElse("63"), "63", "highest rate code to answer with; 63 for no limit"),
		honour("disable_multicast", boolean(&c.DisableMulticast), "FALSE", "route no multicast"),
		honour("use_mfttop", boolean(&c.UseMFTTop), "TRUE", "set MulticastFDBTop on switches that have it"),
		honour("consolidate_ipv6_snm_req", boolean(&c.ConsolidateIPv6SNMReq), "TRUE", "give a partition's IPv6 solicited-node groups one MLID").turnedOnBy("consolidate_ipv6_snm_req", ""),
		honour("ipoib_mcgroup_creation_validation", boolean(&c.IPoIBMCGroupCreationValidation), "TRUE", "refuse IPoIB groups that disagree with their broadcast group"),
		honour("mcgroup_join_validation", boolean(&c.MCGroupJoinValidation), "TRUE", "refuse joins that disagree with their group"),
		inputFile("prefix_routes_file", &c.PrefixRoutesFile, stockDirectory+"prefix-routes.conf", "the routers by which paths lead to other subnets").flag("prefix_routes_file", ""),
	)
	t.add(counterSection,
		honour("perfmgr", boolean(&c.Perfmgr), "FALSE", "poll the ports' error and traffic counters").turnedOnBy("perfmgr", ""),
		honour("perfmgr_sweep_time_s", seconds(&c.PerfmgrSweepTimeS, 1).orElse("180"), "180", "seconds between polls of the counters").flag("perfmgr_sweep_time_s", ""),
		honour("perfmgr_max_outstanding_queries", number(&c.PerfmgrMaxOutstandingQueries, 1, math.MaxInt32).orElse("500"), "500", "most unanswered counter queries"),
		honour("perfmgr_ignore_cas", boolean(&c.PerfmgrIgnoreCAs), "FALSE", "poll only switches"),
		honour("perfmgr_log_errors", boolean(&c.PerfmgrLogErrors), "TRUE", "raise a fault for a link that errs"),
		honour("perfmgr_xmit_wait_log", boolean(&c.PerfmgrXmitWaitLog), "FALSE", "log congested ports"),
		honour("perfmgr_xmit_wait_threshold", number(&c.PerfmgrXmitWaitThreshold, 0, math.MaxUint32), "65535", "rise of PortXmitWait in one poll that counts as congestion"),
		honour("perfmgr_rm_nodes", boolean(&c.PerfmgrRmNodes), "TRUE", "forget the totals of a node that leaves; with FALSE they go on when it returns"),
		honour("perfmgr_query_cpi", boolean(&c.PerfmgrQueryCPI), "TRUE", "ask devices which counters they have"),
		honour("perfmgr_redir", boolean(&c.PerfmgrRedir), "TRUE", "follow a performance agent that redirects queries within its node"),
		honour("event_db_dump_file", text(&c.EventDBDumpFile, "FILE"), null, "file that weft ctl perfmgr dump_counters writes"),
	)
	t.add(healthSection,
		errorLimit("max_symbol_errors", &c.MaxSymbolErrors, "120", "SymbolErrorCounter"),
		errorLimit("max_link_recoveries", &c.MaxLinkRecoveries, "10", "LinkErrorRecoveryCounter"),
		errorLimit("max_link_downs", &c.MaxLinkDowns, "3", "LinkDownedCounter"),
		errorLimit("max_rcv_errors", &c.MaxRcvErrors, "60", "PortRcvErrors"),
		errorLimit("max_integrity_errors", &c.MaxIntegrityErrors, "10", "LocalLinkIntegrityErrors"),
		errorLimit("max_buffer_overruns", &c.MaxBufferOverruns, "10", "ExcessiveBufferOverrunErrors"),
		errorLimit("max_fec_failures", &c.MaxFECFailures, "120", "PortFECUncorrectableBlockCtr"),
		honour("max_held_percent", number(&c.MaxHeldPercent, 0, 100), "25", "share of a switch's cables to other switches that may be held out of routing, but at least one; 0 holds none that errs or is degraded").weftOnly(),
		honour("link_clean_time", seconds(&c.LinkCleanTime, 1), "600", "seconds without errors or traps after which a link is well again; doubles with each relapse").weftOnly(),
		honour("babbling_port_policy", boolean(&c.BabblingPortPolicy), "FALSE", "disable a port that sends 250 traps of numbers 129 to 131 in a row"),
	)
	t.add("The authenticated API",
		honour("api_listen", address(&c.APIListen), null, "address for the API that takes changes, and for UFM's routes").flag("api_listen", "").weftOnly().atStart(),
		honour("api_tls_cert", text(&c.APITLSCert, "FILE"), null, "the API's certificate and its chain, in PEM; needed except on loopback").flag("api_tls_cert", "").weftOnly(),
		honour("api_tls_key", text(&c.APITLSKey, "FILE"), null, "that certificate's private key, unless it is in the same file").flag("api_tls_key", "").weftOnly(),
		honour("api_client_ca", text(&c.APIClientCA, "FILE"), null, "authorities whose client certificates stand for the tokens of the same names").flag("api_client_ca", "").weftOnly(),
	)
	t.add("Process and log",
		honour("state_dir", text(&c.StateDir, "DIR"), null, "directory for guid2lid, the control socket and other state; else $OSM_CACHE_DIR, else /var/cache/opensm").flag("state-dir", "").weftOnly().atStart().notInFile(),
		honour("history_max_size", number(&c.HistoryMaxSize, 0, 1<<16), "512", "MiB that the history of links may take in the state directory, at least 16; 0 keeps a little in memory").weftOnly().atStart(),
		honour("listen", address(&c.Listen), null, "address for the read-only page, API and metrics").flag("listen", "").weftOnly().atStart(),
		honour("daemon", boolean(&c.Daemon), "FALSE", "run in the background").turnedOnBy("daemon", "B").atStart(),
		honour("pidfile", text(&c.Pidfile, "FILE"), null, "file to write the process ID to").flag("pidfile", "J").weftOnly().atStart(),
		honour("console", choice(&c.Console, "off", "local", "loopback", "socket"), "off", "local offers weft ctl's commands at a prompt; there is no telnet console").flag("console", "q").atStart(),
		noMeaning("console_port", "10000", "weft ctl uses a private socket in place of telnet").flag("console-port", "C"),
		honour("log_file", text(&c.LogFile, "FILE"), null, "file to log to, or stdout; if not set, standard error, or with daemon opensm.log in dump_files_dir").flag("log_file", "f").atStart(),
		honour("log_flags", hex8(&c.LogFlags), "0x03", "what to log, as a sum of 1 (errors), 2 (events), 4 (detail), 8 (debugging) and 0x40 (dump all tables after each change)").flag("D", "D"),
		honour("log_max_size", number(&c.LogMaxSize, 0, math.MaxInt32).orElse("0"), "0", "megabytes at which the log file starts again; 0 for no limit").flag("log_limit", "L").atStart(),
		honour("accum_log_file", boolean(&c.AccumLogFile), "TRUE", "keep what the log file holds at start").turnedOffBy("erase_log_file", "e").atStart(),
		honour("log_prefix", text(&c.LogPrefix, "TEXT"), null, "text to put in every log line").flag("log_prefix", "").atStart(),
		honour("log_format", choice(&c.LogFormat, "text", "json"), "text", "json writes each line of the log as one object").flag("log-format", "").weftOnly().atStart(),
		noMeaning("force_log_flush", "FALSE", "every line is written at once"),
		lacking("per_module_logging_file", stockDirectory+"per-module-logging.conf", "log_flags applies to the whole daemon, since the modules in that file are OpenSM's source files"),
		honour("dump_files_dir", text(&c.DumpFilesDir, "DIR"), null, "directory for dump files; else $OSM_TMP_DIR, else /var/log").flag("dump_files_dir", ""),
		inputFile("node_name_map_name", &c.NodeNameMapName, null, "names to show for nodes, by GUID").flag("node-name-map", ""),
		noMeaning("fsync_high_avail_files", "TRUE", "state files are always synced"),
		lacking("event_plugin_name", null, "a plugin is C code that reads OpenSM's own structures, so none is loaded; weft ctl events --follow --json gives the events"),
		noMeaning("event_plugin_options", null, "it belongs to event_plugin_name"),
	)
	t.add(congestionSection, congestionOptions(&c.Congestion)...)
	// Of its hundreds of options, these are those whose loss a site must know of before it moves.
	t.add(vendorSection,
		lacking("tenants_policy_enabled", "FALSE", "the tenants' policy is not applied; only partitions keep hosts apart"),
		honour("sa_enhanced_trust_model", boolean(&c.TrustModel.On), "FALSE", "drop SA requests that lack a secret sa_key, but for those that hosts need in order to work").weftOnly().guardUnless("FALSE"),
		honour("sa_etm_allow_untrusted_proxy_requests", boolean(&c.TrustModel.AllowProxies), "TRUE", "under that model, let a host change another port's groups and services").weftOnly(),
		honour("sa_etm_allow_untrusted_guidinfo_rec", boolean(&c.TrustModel.AllowAliases), "TRUE", "under that model, let a host change its alias GUIDs").weftOnly(),
		honour("sa_etm_max_num_mcgs", number(&c.TrustModel.MaxGroups, 0, math.MaxInt32), "0", "under that model, most groups of one port; 0 for the SA's own limit").weftOnly(),
		honour("sa_etm_max_num_srvcs", number(&c.TrustModel.MaxServices, 0, math.MaxInt32), "0", "under that model, most services of one port; 0 for the SA's own limit").weftOnly(),
		honour("sa_etm_max_num_event_subs", number(&c.TrustModel.MaxSubscriptions, 0, math.MaxInt32), "0", "under that model, most subscriptions of one port; 0 for the SA's own limit").weftOnly(),
		lacking("service_name2key_map_file", null, "a host needs no key to register a service's name; the file is NVIDIA's, and weft has no description of its format"),
		lacking("vs_key_enable", "0", "no key is set for vendor-specific MADs; NVIDIA's manager derives one for each port, by a rule that weft does not have"),
		lacking("cc_key_enable", "0", "no key is set for congestion control MADs; NVIDIA's manager derives one for each port, by a rule that weft does not have"),
		lacking("n2n_key_enable", "0", "no key is set for node-to-node MADs; NVIDIA's manager derives one for each port, by a rule that weft does not have"),
		honour("virt_enabled", number(&c.VirtEnabled, 0, EnableVPorts), "0", "virtual ports of SR-IOV functions: 0 ignores them, 1 disables them on every port, 2 enables and manages them").weftOnly().guardUnless("0"),
		honour("virt_default_hop_limit", number(&c.VirtDefaultHopLimit, 2, math.MaxUint8), "2", "hop limit of a path from or to a virtual port; below 2, some hosts would send no GRH").weftOnly(),
		noMeaning("virt_max_ports_in_process", "64", "max_wire_smps and max_switch_smps pace all SMPs"),
		lacking("enable_virt_rec_ext", "FALSE", "the SA gives no NodeRecord or PortInfoRecord of a virtual port; weft ctl vports lists them"),
		lacking("sharp_enabled", "0", "SHARP is not configured on the switches, since that takes NVIDIA's vendor MADs"),
		lacking("congestion_control_policy_file", null, "NVIDIA's own congestion control is not configured, since that takes its vendor MADs"),
	)
	return t
}

func errorLimit(name string, field *uint32, initial, counter string) *option {
	return honour(name, number(field, 0, math.MaxUint32), initial, "rise of "+counter+" in an hour above which a link errs; 0 for no limit").weftOnly()
}

func portQoSOptions(prefix, ports string, set *PortQoS) table {
	return table{
		honour(prefix+"max_vls", number(&set.MaxVLs, 0, 15).orElse("0"), "0", "most data VLs for "+ports+"; 0 for not set"),
		honour(prefix+"high_limit", highLimit(&set.HighLimit).orElse("-1"), "-1", "VLHighLimit for "+ports+"; -1 for not set"),
		honour(prefix+"vlarb_high", weightList(&set.VLArbHigh), null, "high-priority VL:WEIGHT list for "+ports),
		honour(prefix+"vlarb_low", weightList(&set.VLArbLow), null, "low-priority VL:WEIGHT list for "+ports),
		honour(prefix+"sl2vl", laneList(&set.SL2VL), null, "VLs of SLs 0 to 15 for "+ports),
	}
}
