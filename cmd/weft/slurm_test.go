package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/internal/testkit/lab"
)

// A site is a manager with api_listen, and a folder with Slurm's prolog and epilog.
type site struct {
	*lab.Lab
	t         *testing.T
	weft, url string
	manager   *lab.Process
}

func freePort(t *testing.T) int {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func newSite(t *testing.T, programs ...string) *site {
	lab.Require(t, append(programs, "curl")...)
	s, address := &site{Lab: must(lab.Open())(t), t: t, weft: install(t)}, fmt.Sprint("127.0.0.1:", freePort(t))
	t.Cleanup(func() { s.Close() })
	s.url, s.manager = "http://"+address, s.start(s.weft, "run", "--sim", "rails:3,2,2", "--state-dir", s.Dir, "--api_listen", address)
	must(0, s.manager.WaitFor("SUBNET UP", patience))(t)
	for _, name := range []string{"prolog", "epilog"} {
		s.write(name, string(must(os.ReadFile("../../packaging/slurm/"+name))(t)))
	}
	s.write("token", s.ctl("token", "create", "slurm"))
	s.configure(s.url)
	return s
}

func (s *site) start(program string, args ...string) *lab.Process {
	return must(s.Start(s.Command(s.t.Context(), "", program, args...)))(s.t)
}

func (s *site) write(name, text string) {
	must(0, os.WriteFile(filepath.Join(s.Dir, name), []byte(text), 0o700))(s.t)
}

func (s *site) configure(urls string, more ...string) {
	s.write("weft.conf", fmt.Sprintf("WEFT_URLS=%q\r\nWEFT_TOKEN_FILE=%s/token\r\n%s", urls, s.Dir, strings.Join(more, "\n")))
}

func (s *site) run(env []string, program string, args ...string) string {
	s.t.Helper()
	cmd := s.Command(s.t.Context(), "", program, args...)
	cmd.Env = env
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func (s *site) ctl(args ...string) string {
	s.t.Helper()
	return s.run(nil, s.weft, append([]string{"ctl", "--state-dir", s.Dir}, args...)...)
}

// script runs the prolog or the epilog as slurmctld does, and returns what it has to complain of.
func (s *site) script(name, id, nodes string) string {
	s.t.Helper()
	return s.run([]string{"SLURM_SCRIPT_CONTEXT=" + name + "_slurmctld", "SLURM_CLUSTER_NAME=c", "SLURM_JOB_ID=" + id, "SLURM_JOB_NODELIST=" + nodes}, filepath.Join(s.Dir, name))
}

func (s *site) jobs() string {
	var names []string
	for _, line := range strings.Split(strings.TrimSpace(s.ctl("job", "list")), "\n")[1:] {
		names = append(names, strings.Fields(line)[0])
	}
	return strings.Join(names, " ")
}

func (s *site) await(want string, answer func() string) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); answer() != want; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("the answer is %q, and not %q", answer(), want)
		}
	}
}

// awaitJobs allows for a call that the script has stopped waiting for.
func (s *site) awaitJobs(want string) {
	s.t.Helper()
	s.await(want, s.jobs)
}

func TestSlurmsScriptsKeepTheJobsAndNeverFailOne(t *testing.T) {
	s := newSite(t)
	standby := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer standby.Close()
	s.configure(standby.URL + " " + s.url)
	token := s.ctl("token", "create", "second")
	s.write("token", "of-the-standby\r\n"+token)
	s.script("prolog", "1", "gpu[0000-0002],login1")
	s.script("prolog", "2", "gpu[0003-0004]")
	s.awaitJobs("c-1 c-2")
	s.script("prolog", "3", "gpu[0002,0005]") // so the epilog of 1 was missed
	s.awaitJobs("c-2 c-3")
	s.script("epilog", "2", "gpu[0003-0004]")
	s.awaitJobs("c-3")
	s.write("token", token)
	s.configure(s.url, "WEFT_SHARED_NODES=yes")
	s.script("prolog", "4", "gpu[0002,0005]")
	s.awaitJobs("c-3 c-4")

	// This one never answers, so the script can only end by giving up.
	hung := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer hung.Close()
	for _, trouble := range []func(){
		func() { s.configure("http://" + hung.Addr().String()) },
		func() { s.configure(s.url, "if then") },
		func() { s.configure(s.url); s.write("token", "wrong") },
		func() { s.configure(standby.URL) },
	} {
		trouble()
		if out := s.script("prolog", "5", "gpu0000"); !strings.Contains(out, "job 5: ") {
			t.Errorf("the prolog says %q", out)
		}
	}
	s.awaitJobs("c-3 c-4")
}

func TestSlurmRunsAJobOnTheExportedTree(t *testing.T) {
	if testing.Short() {
		t.Skip("Slurm takes some seconds")
	}
	s := newSite(t, "slurmctld", "slurmd", "munged", "salloc", "scontrol")
	s.write("topology.conf", s.ctl("topology", "--format", "slurm"))
	s.write("munge.key", strings.Repeat(s.Socket, 4))
	me := must(user.Current())(t).Username
	conf := strings.NewReplacer("DIR", s.Dir, "USER", me, "PORT", fmt.Sprint(freePort(t))).Replace(`ClusterName=c
SlurmctldHost=localhost
SlurmctldPort=PORT
SlurmUser=USER
SlurmdUser=USER
AuthInfo=socket=DIR/munge
StateSaveLocation=DIR/slurmctld
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdSpoolDir=DIR/%n
SlurmdPidFile=DIR/%n.pid
ProctrackType=proctrack/pgid
MpiDefault=none
SelectType=select/linear
TopologyPlugin=topology/tree
PrologSlurmctld=DIR/prolog
EpilogSlurmctld=DIR/epilog
PartitionName=all Nodes=ALL Default=YES
`)
	for node := range 6 {
		conf += fmt.Sprintf("NodeName=gpu%04d NodeAddr=127.0.0.1 Port=%d\n", node, freePort(t))
	}
	s.write("slurm.conf", conf)
	daemon := func(ready, program string, args ...string) *lab.Process {
		path, err := exec.LookPath(program)
		if errors.Is(err, exec.ErrNotFound) {
			path = "/usr/sbin/" + program
		}
		p := s.start(path, args...)
		t.Cleanup(p.Stop)
		must(0, p.WaitFor(ready, patience))(t)
		return p
	}
	daemon("work thread", "munged", "--foreground", "--force", "--socket", s.Dir+"/munge", "--key-file", s.Dir+"/munge.key", "--pid-file", s.Dir+"/munge.pid", "--seed-file", s.Dir+"/munge.seed")
	controller := daemon("Running as primary controller", "slurmctld", "-D", "-f", s.Dir+"/slurm.conf")
	// Only the second unit has two nodes that are up.
	for _, node := range []string{"gpu0001", "gpu0002", "gpu0003"} {
		daemon("slurmd started", "slurmd", "-D", "-f", s.Dir+"/slurm.conf", "-N", node)
	}
	env := append(os.Environ(), "SLURM_CONF="+s.Dir+"/slurm.conf")
	if out := s.run(env, "scontrol", "show", "topology"); !strings.Contains(out, "Nodes=gpu0002,gpu0003\n") || !strings.Contains(out, "Level=1 LinkSpeed=1 Nodes=gpu[0000-0005]") {
		t.Errorf("Slurm has the topology\n%s", out)
	}
	s.run(env, "scontrol", "update", "nodename=gpu[0000,0004-0005]", "state=down", "reason=absent")
	s.await("3\n", func() string {
		return s.run(env, "sinfo", "--noheader", "--states=idle", "--responding", "--format=%D")
	})
	out := s.run(env, "salloc", "--nodes=2", "srun", s.weft, "ctl", "--state-dir", s.Dir, "job", "list")
	if !strings.Contains(out, "c-1 ") || !strings.Contains(out, "gpu[0002-0003]") {
		t.Errorf("the job sees\n%s", out)
	}
	s.awaitJobs("")
	if log := strings.ToLower(controller.Log()); strings.Contains(log, "topology: warning") || strings.Contains(log, "multiple leaf switches") {
		t.Error(log)
	}
}
