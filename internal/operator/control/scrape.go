package control

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/telemetry/version"
)

func newAPISeconds() *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "weft_api_request_seconds", Help: "Time to answer at api_listen, by status."}, []string{"code"})
}

func (s *Server) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.apiSeconds, prometheus.CollectorFunc(s.collect), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(prometheus.Gatherers{s.Metrics.Registry, registry}, promhttp.HandlerOpts{DisableCompression: true})
}

// collect reads the gauges from the status.
func (s *Server) collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, label ...string) {
		half := len(label) / 2
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("weft_"+name, help, label[:half], nil), prometheus.GaugeValue, value, label[half:]...)
	}
	one := map[bool]float64{true: 1}
	state, f := s.Status.State(), s.fabric()
	gauge("build_info", "The version, as a label.", 1, "version", version.String())
	for sm := range mad.SMMaster + 1 {
		gauge("sm_state", "1 for the state that the manager is in.", one[state.SM == sm], "state", sm.String())
	}
	gauge("subnet_up", "1 if the manager is master and every linked port is Active.", one[state.Up])
	gauge("sweeps_paused", "1 if the operator has turned sweeps off.", one[state.Paused])
	gauge("sweeper_silence_seconds", "How long the sweeper has left a ping unanswered.", s.silence().Seconds())
	gauge("cables_held", "Cables held out of routing because they flap, err or run degraded.", float64(len(state.Held)))
	gauge("ports_disabled", "Ports that are kept off.", float64(len(state.Disabled)))
	gauge("drained_places", "Cables and switches that the operator has drained.", float64(len(state.Drained)))

	census := f.Census()
	gauge("cables", "Cables with a link.", float64(census.Cables))
	gauge("nodes_missing", "Switches, and ports of hosts, that are expected but gone.", float64(census.MissingSwitches), "type", "switch")
	gauge("nodes_missing", "Switches, and ports of hosts, that are expected but gone.", float64(census.MissingHosts), "type", "host")
	gauge("lids", "Unicast LIDs in use.", float64(census.LIDs))
	for name, count := range map[string]int{"switch": census.Switches, "ca": census.Adapters, "router": census.Routers} {
		gauge("nodes", "Nodes by type.", float64(count), "type", name)
	}
	for name, count := range census.Ports {
		gauge("ports", "Physical ports by state.", float64(count), "state", name)
	}
	for name, count := range census.VPorts {
		gauge("vports", "Virtual ports by state.", float64(count), "state", name)
	}
	faults := map[api.Fault]int{}
	for _, fault := range f.Faults() {
		faults[api.Fault{Kind: fault.Kind, Severity: fault.Severity}]++
	}
	for fault, count := range faults {
		gauge("faults", "Standing faults.", float64(count), "kind", "severity", fault.Kind, fault.Severity)
	}
}
