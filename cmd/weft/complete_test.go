package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft-sm/weft/internal/testkit/lab"
)

func TestBashCompletesCommandsFlagsAndNodes(t *testing.T) {
	const library = "/usr/share/bash-completion/bash_completion"
	lab.Require(t, "dh_bash-completion") // the one program in the package that has the library
	h := newHost(t)
	h.start("--sim", "rails:2,2,2")
	h.ctl("resweep")
	for typed, want := range map[string]string{
		"ctl hos": "host", "run --log-format j": "json", "ctl topology --format slurm-": "slurm-block", "ctl status ": "",
		"ctl host gpu0003": "gpu0003", "ctl disable gpu0003": "gpu0003/mlx5_0 gpu0003/mlx5_1",
	} {
		bash := exec.CommandContext(t.Context(), "bash", "-c", `. `+library+`; . <(weft completion bash); compopt() { :; }
			COMP_POINT=${#COMP_LINE}; COMP_WORDS=($COMP_LINE); [[ $COMP_LINE == *" " ]] && COMP_WORDS+=(""); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
			COMP_TYPE=37; __start_weft; echo "${COMPREPLY[@]}"`)
		bash.Env = append(os.Environ(), "PATH="+filepath.Dir(install(t))+":"+os.Getenv("PATH"), "OSM_CACHE_DIR="+h.dir, "COMP_LINE=weft "+typed)
		if got := strings.TrimSpace(string(must(bash.CombinedOutput())(t))); got != want {
			t.Errorf("%q is completed by %q, want %q", typed, got, want)
		}
	}
}
