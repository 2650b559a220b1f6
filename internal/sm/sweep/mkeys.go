package sweep

import (
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/subnet"
)

// NoteMKeys stores a scheme as soon as it is configured, since another manager may apply it first.
func (s *Store) NoteMKeys(c *config.Config) {
	s.mkeys.Note(c.MKeys())
	s.saveMKeys()
}

// saveMKeys returns false if it fails: a key that is set but not stored could lock the manager out.
func (s *Store) saveMKeys() bool {
	var faults []subnet.Fault
	if s.mkeys.Exposed() {
		faults = []subnet.Fault{{Kind: mkeys.ExposedFault, Message: mkeys.ExposedAdvice}}
	}
	if exposed := len(faults) > 0; exposed != s.exposed {
		s.exposed = exposed
		s.status.SetFaults("M_Keys", faults)
	}
	return s.save("guid2mkey", s.mkeys.Save) == nil
}
