package version

import "testing"

func TestEveryBuildHasARelease(t *testing.T) {
	for stamp, build := range map[string]string{
		"": "", "(devel)": "", "v" + Release: "", "v" + Release + "+dirty": "+dirty",
		"v0.0.0-20270105093000-1a2b3c4d5e6f":         "+20270105093000.1a2b3c4d5e6f",
		"v0.1.1-0.20270105093000-1a2b3c4d5e6f+dirty": "+20270105093000.1a2b3c4d5e6f.dirty",
	} {
		if got := fromModule(stamp); got != Release+build {
			t.Errorf("%q gives %s", stamp, got)
		}
	}
}
