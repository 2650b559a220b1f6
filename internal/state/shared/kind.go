package shared

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"
)

// A Kind names a collection of records, whose values are stored as JSON.
type Kind[T any] string

// A Reader is a Store, or a Tx inside an edit.
type Reader interface {
	value(key) []byte
	names(kind string) []string
	count(kind string) int
}

// Get returns a record. One that cannot be understood counts as missing.
func (k Kind[T]) Get(r Reader, name string) (v T, ok bool) {
	if json.Unmarshal(r.value(key{string(k), name}), &v) != nil {
		return *new(T), false
	}
	return v, true
}

// Names lists the records in order.
func (k Kind[T]) Names(r Reader) []string {
	names := r.names(string(k))
	slices.Sort(names)
	return names
}

// Len counts the records.
func (k Kind[T]) Len(r Reader) int { return r.count(string(k)) }

// All yields the records in order of name.
func (k Kind[T]) All(r Reader) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		for _, name := range k.Names(r) {
			if v, ok := k.Get(r, name); ok && !yield(name, v) {
				return
			}
		}
	}
}

// Values lists the records in order of name.
func (k Kind[T]) Values(r Reader) (values []T) {
	for _, v := range k.All(r) {
		values = append(values, v)
	}
	return values
}

// Put creates or replaces a record.
func (k Kind[T]) Put(tx *Tx, name string, v T) {
	value, err := json.Marshal(v)
	if err != nil {
		panic(err) // T cannot be stored
	}
	tx.set(key{string(k), name}, value)
}

// Delete removes a record, if it is there.
func (k Kind[T]) Delete(tx *Tx, name string) { tx.set(key{string(k), name}, nil) }

// Watch has changed told the names of the records that were put or deleted, here or by another manager.
// It is called on any goroutine before a change is acknowledged, and must not wait.
func (k Kind[T]) Watch(s *Store, changed func(names []string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers = append(s.watchers, watcher{string(k), changed})
}

// A Tx is the records as an edit sees them: with what it, and the edits before it, have changed.
type Tx struct {
	base *records
	// written has nil for a record that is deleted, and grown is by kind.
	written map[key][]byte
	grown   map[string]int
	undo    []func()
	memos   map[any]any
}

func newTx(base *records) *Tx {
	return &Tx{base: base, written: map[key][]byte{}, grown: map[string]int{}, memos: map[any]any{}}
}

// Memo returns what the edits that are stored together share under a key, and creates that for the first.
func Memo[T any](tx *Tx, key any, create func() T) T {
	if _, ok := tx.memos[key]; !ok {
		tx.memos[key] = create()
	}
	return tx.memos[key].(T)
}

// try runs an edit, and takes back what it wrote if it fails.
func (tx *Tx) try(edit func(*Tx) error) error {
	tx.undo = tx.undo[:0]
	err := edit(tx)
	if err != nil {
		for _, undo := range slices.Backward(tx.undo) {
			undo()
		}
	}
	return err
}

func (tx *Tx) set(k key, value []byte) {
	old := tx.value(k)
	tx.undo = append(tx.undo, func() { tx.replace(k, value, old) })
	tx.replace(k, old, value)
}

func (tx *Tx) replace(k key, old, value []byte) {
	tx.grown[k.kind] += min(len(value), 1) - min(len(old), 1)
	if tx.written[k] = value; slices.Equal(value, tx.base.get(k).bytes()) {
		delete(tx.written, k)
	}
}

func (tx *Tx) value(k key) []byte {
	if value, ok := tx.written[k]; ok {
		return value
	}
	return tx.base.get(k).bytes()
}

func (tx *Tx) names(kind string) []string {
	names := slices.Collect(maps.Keys(tx.base.Kinds[kind]))
	for k := range tx.written {
		if k.kind == kind && tx.base.get(k) == nil {
			names = append(names, k.name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return tx.value(key{kind, name}) == nil })
}

func (tx *Tx) count(kind string) int { return len(tx.base.Kinds[kind]) + tx.grown[kind] }
