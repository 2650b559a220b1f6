// Package mkeys says which M_Key a port is to have, and remembers which it may still have.
package mkeys

import (
	"crypto/sha256"
	"encoding/binary"
)

// A Scheme gives every port its key. In the zero Scheme none has one.
type Scheme struct {
	// Key is every port's key, or with PerPort the secret from which each is derived.
	Key     uint64
	PerPort bool
	// Silent means that ports answer nothing without their key.
	Silent bool
}

// For returns the key of a port. Managers of different versions must agree on it.
func (s Scheme) For(guid uint64) uint64 {
	if !s.PerPort || s.Key == 0 {
		return s.Key
	}
	return derive(s.Key, guid)
}

func derive(secret, guid uint64) uint64 {
	text := append(make([]byte, 0, 32), "weft m_key"...)
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(text, secret), guid))
	return max(binary.BigEndian.Uint64(sum[:]), 1)
}

// Shared returns the key to send to a port whose GUID is not known. A host's root can see whatever
// reaches its port, so where keys differ that is none.
func (s Scheme) Shared() uint64 {
	if s.PerPort {
		return 0
	}
	return s.Key
}
