package policy_test

import (
	"cmp"
	"os"
	"testing"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/state/statedir"
)

func TestAChosenPriorityLastsUntilTheFileGivesAnother(t *testing.T) {
	state, err := statedir.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer state.Close()
	var p *policy.Policy
	for i, step := range []struct {
		do, value string
		want      uint8
	}{
		{"start", "0", 0}, {"set", "10", 10}, {"reload", "0", 10}, {"start", "0", 10}, {"set", "12", 12}, {"start", "0", 12},
		{"reload", "3", 3}, {"reload", "0", 0}, {"start", "0", 0},
		{"set", "10", 10}, {"start", "10", 10}, {"set", "0", 0}, {"reload", "10", 0}, {"set", "10", 10}, {"start", "10", 10},
		{"set", "4", 4}, {"damage", "10", 10},
	} {
		flags := new(config.Flags)
		switch flags.Set("sm_priority", step.value); step.do {
		case "set":
			p, err = p.With("sm_priority", step.value)
		case "reload":
			p, err = policy.Load(flags, p)
		case "damage":
			err = os.WriteFile(state.File("priority"), []byte("{"), 0o600)
			fallthrough
		default:
			fresh, loadErr := policy.Load(flags, nil)
			if err = cmp.Or(err, loadErr); err == nil {
				p, err = fresh.Resume(state)
			}
		}
		if err != nil || p.Record(state) != nil || p.Config.SMPriority != step.want {
			t.Fatalf("step %d, %v: %v", i, step, err)
		}
	}
	if len(p.Warnings) != 1 {
		t.Errorf("after the damage the warnings are %q", p.Warnings)
	}
}
