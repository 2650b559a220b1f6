package policy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// A site is an embedded fabric, its manager and their partition file.
type site struct {
	*daemontest.Fabric
	t       *testing.T
	manager *daemontest.Daemon
	state   *statedir.Dir
	file    string
	// hosts are the adapters' ports, but for the manager's.
	hosts []topology.End
}

func newSite(t *testing.T, spec string, options sim.Options) *site {
	s := &site{
		Fabric: daemontest.NewFabric(t, daemontest.Load(t, spec), options),
		t:      t, state: statedir.Memory(), file: filepath.Join(t.TempDir(), "p.conf"),
	}
	for i, node := range s.Design.Nodes {
		if e := (topology.End{Node: int32(i), Port: 1}); node.Type == mad.Adapter && e != s.Design.Origin {
			s.hosts = append(s.hosts, e)
		}
	}
	return s
}

// write saves the partition file. In content, H0 to H9 stand for the GUIDs of hosts.
func (s *site) write(content string) {
	for i, host := range s.hosts[:min(len(s.hosts), 10)] {
		content = strings.ReplaceAll(content, fmt.Sprintf("H%d", i), fmt.Sprintf("%#x", s.Design.Port(host).GUID))
	}
	if err := os.WriteFile(s.file, []byte(content), 0o644); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) launch(options ...string) {
	if s.manager != nil {
		s.manager.Stop()
	}
	s.manager = s.Start(s.Design.Origin, s.state, append(options, "partition_config_file "+s.file)...)
}

// start runs a new manager in place of any earlier one, and waits for the subnet.
func (s *site) start(content string, options ...string) {
	s.t.Helper()
	s.write(content)
	s.launch(options...)
	s.manager.WaitUp()
}

func (s *site) reload(content string) {
	s.t.Helper()
	s.write(content)
	if err := s.manager.Reload(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) facing(host int) topology.End { return s.Design.Port(s.hosts[host]).Peer }

func (s *site) wantKeys(at topology.End, want string) {
	s.t.Helper()
	if got := fmt.Sprintf("%x", s.PKeys(at)); got != "["+want+"]" {
		s.t.Errorf("%s port %d holds %s, want [%s]", s.Design.Nodes[at.Node].Description, at.Port, got, want)
	}
}

func (s *site) wantChecks(host int, inbound, outbound bool) {
	s.t.Helper()
	if in, out := s.PortInfo(s.facing(host)).Enforcement(); in != inbound || out != outbound {
		s.t.Errorf("the switch port of host %d checks inbound %v and outbound %v", host, in, out)
	}
}

// reaches sends a packet with any P_Key, as a host that ignores its own table could.
func (s *site) reaches(from, to int, pkey uint16) bool {
	return len(s.Trace(s.hosts[from], sim.Probe{LID: s.PortInfo(s.hosts[to]).LID(), PKey: pkey}).Receivers) == 1
}

// faults joins the messages of the standing faults of a kind.
func (s *site) faults(kind string) (text string) {
	for _, fault := range s.manager.Status.Faults() {
		if fault.Kind == kind {
			text += fault.Message + "\n"
		}
	}
	return text
}

func (s *site) wantFault(kind string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if text := s.faults(kind); !strings.Contains(text, part) {
			s.t.Errorf("the faults of kind %s lack %q: %q", kind, part, text)
		}
	}
}

// smps counts the SMPs that are sent while something is done, by method and attribute.
func (s *site) smps(do func()) map[string]int {
	before, sent := s.Counts(), map[string]int{}
	do()
	for kind, count := range s.Counts() {
		if verb := map[mad.Method]string{mad.Get: "Get ", mad.Set: "Set "}[kind.Method]; kind.SMP && verb != "" && count > before[kind] {
			sent[verb+kind.Attr.String()] = count - before[kind]
		}
	}
	return sent
}

// partitions makes host 0 a full member of the keys from 1 to count.
func partitions(count int) (content string) {
	for key := 1; key <= count; key++ {
		content += fmt.Sprintf("%d : H0=full ;\n", key)
	}
	return content
}
