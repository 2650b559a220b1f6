package partition

import (
	"iter"
	"maps"
	"slices"
)

// shards is a map whose copies share the parts in which they do not differ.
type shards[V any] [256]*shard[V]

type shard[V any] struct{ entries map[uint64]V }

func shardOf(key uint64) uint64 { return key * 0x9e3779b97f4a7c15 >> 56 }

// all accepts nil.
func (s *shard[V]) all() map[uint64]V {
	if s == nil {
		return nil
	}
	return s.entries
}

func (s *shards[V]) get(key uint64) (v V, ok bool) {
	v, ok = s[shardOf(key)].all()[key]
	return v, ok
}

// set puts or removes an entry in a copy, and leaves the original as it is.
func (s *shards[V]) set(original *shards[V], key uint64, v V, present bool) {
	i := shardOf(key)
	if _, was := s.get(key); !was && !present {
		return
	}
	if s[i] == original[i] {
		s[i] = &shard[V]{make(map[uint64]V, len(s[i].all())+1)}
		maps.Copy(s[i].entries, original[i].all())
	}
	if s[i].entries[key] = v; !present {
		delete(s[i].entries, key)
	}
}

// keys is in order.
func (s *shards[V]) keys() (keys []uint64) {
	for _, part := range s {
		keys = slices.AppendSeq(keys, maps.Keys(part.all()))
	}
	slices.Sort(keys)
	return keys
}

// apart yields the keys of the parts that two copies do not share, in any order and perhaps twice.
func (s *shards[V]) apart(other *shards[V]) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i := range s {
			if s[i] == other[i] {
				continue
			}
			for _, part := range []*shard[V]{s[i], other[i]} {
				for key := range part.all() {
					if !yield(key) {
						return
					}
				}
			}
		}
	}
}
