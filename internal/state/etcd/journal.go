package etcd

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weft-sm/weft/internal/state/shared"
)

// Under PREFIX/journal/ are:
//
//	head                  the link of the last entry
//	entry/NUMBER          its link, a line end, and the first part of an entry
//	part/NUMBER/ID/INDEX  the other parts of a long one, which are put first and count only once it is
//
// Every write is a transaction on the value of head. No two have one ID, so unlike a revision that
// value does not come again in an etcd that was emptied or restored.

const (
	// partSize is far within the 1.5 MiB that etcd takes in one request.
	partSize = 256 << 10
	pageSize = 512
)

// A link is an entry's place in the journal, which begins at First.
type link struct {
	First    uint64 `json:"first"`
	Number   uint64 `json:"number"`
	ID       string `json:"id"`
	Previous string `json:"previous,omitempty"`
	Parts    int    `json:"parts,omitempty"`
}

// A Journal is a shared.Backend.
type Journal struct {
	*client
	prefix string
	// head is that key's value as last read or written, or empty, and last is what it says.
	head string
	last link
	// written is the head that this manager has last tried to write.
	written atomic.Pointer[string]
}

// Open returns a journal that has yet to reach etcd. It fails only for files that cannot be used.
func Open(o Options) (*Journal, error) {
	c, err := newClient(o)
	if err != nil {
		return nil, err
	}
	j := &Journal{client: c, prefix: strings.TrimSuffix(o.Prefix, "/") + "/journal/"}
	j.written.Store(new(""))
	return j, nil
}

func (j *Journal) headKey() string { return j.prefix + "head" }

// key takes "entry" or "part".
func (j *Journal) key(kind string, number uint64) string {
	return fmt.Sprintf("%s%s/%016d", j.prefix, kind, number)
}

func (j *Journal) partKey(l link, index int) string {
	return fmt.Sprintf("%s/%s/%04d", j.key("part", l.Number), l.ID, index)
}

func (j *Journal) get(key string, options ...clientv3.OpOption) (found []*mvccpb.KeyValue, revision int64, err error) {
	response, err := j.txn(nil, []clientv3.Op{clientv3.OpGet(key, options...)})
	if err != nil {
		return nil, 0, err
	}
	return response.Responses[0].GetResponseRange().Kvs, response.Header.Revision, nil
}

func (j *Journal) damaged() error {
	return fmt.Errorf("etcd's keys under %s are damaged; delete them all, and the master writes them again", j.prefix)
}

// Read implements shared.Backend.
func (j *Journal) Read() (entries [][]byte, whole bool, err error) {
	found, revision, err := j.get(j.headKey())
	var head link
	switch {
	case err != nil:
		return nil, false, err
	case len(found) == 0:
		whole, j.head, j.last = j.head != "", "", link{}
		return nil, whole, nil
	case string(found[0].Value) == j.head:
		return nil, false, nil
	case json.Unmarshal(found[0].Value, &head) != nil || head.First == 0 || head.First > head.Number:
		return nil, false, j.damaged()
	}
	follows := false
	if head.First <= j.last.Number && j.last.Number < head.Number {
		entries, follows, err = j.entries(j.last, head, revision)
	}
	if whole = !follows; whole && err == nil {
		entries, follows, err = j.entries(link{Number: head.First - 1}, head, revision)
	}
	if err != nil {
		return nil, false, err
	} else if !follows {
		return nil, false, j.damaged()
	}
	j.head, j.last = string(found[0].Value), head
	return entries, whole, nil
}

// entries reads those after one link up to another, unless they do not lead from the one to the other.
func (j *Journal) entries(last, head link, revision int64) (entries [][]byte, follows bool, err error) {
	for last.Number < head.Number {
		page, _, err := j.get(j.key("entry", last.Number+1),
			clientv3.WithRange(j.key("entry", min(head.Number, last.Number+pageSize)+1)), clientv3.WithRev(revision))
		if err != nil || len(page) == 0 {
			return nil, false, err
		}
		for _, kv := range page {
			var l link
			line, entry, _ := bytes.Cut(kv.Value, []byte("\n"))
			_ = json.Unmarshal(line, &l) // one that is damaged follows nothing
			if l.Number != last.Number+1 || l.Previous != last.ID {
				return nil, false, nil
			}
			for index := 1; index < l.Parts; index++ {
				part, _, err := j.get(j.partKey(l, index), clientv3.WithRev(revision))
				if err != nil || len(part) == 0 {
					return nil, false, err
				}
				entry = append(entry, part[0].Value...)
			}
			entries, last = append(entries, entry), l
		}
	}
	return entries, last == head, nil
}

// Write implements shared.Backend.
func (j *Journal) Write(entry []byte, whole bool) error {
	parts := slices.Collect(slices.Chunk(entry, partSize))
	l := link{First: j.last.First, Number: j.last.Number + 1, ID: rand.Text()[:16], Previous: j.last.ID, Parts: len(parts)}
	var commit []clientv3.Op
	if whole || j.head == "" {
		l.First, l.Previous, commit = l.Number, "", j.deleteAllBut(l.Number)
	}
	head := string(encode(l))
	j.written.Store(&head)
	unmoved := []clientv3.Cmp{clientv3.Compare(clientv3.Value(j.headKey()), "=", j.head)}
	if j.head == "" {
		unmoved[0] = clientv3.Compare(clientv3.Version(j.headKey()), "=", 0)
	}
	if len(parts) > 1 {
		// Those of attempts that failed go, and with them any that a rival is putting.
		if err := j.change(head, unmoved, clientv3.OpDelete(j.key("part", l.Number), clientv3.WithPrefix())); err != nil {
			return err
		}
	}
	for index := 1; index < len(parts); index++ {
		if err := j.change(head, unmoved, clientv3.OpPut(j.partKey(l, index), string(parts[index]))); err != nil {
			return err
		}
		unmoved = append(unmoved[:1], clientv3.Compare(clientv3.Version(j.partKey(l, 1)), ">", 0))
	}
	err := j.change(head, unmoved, append(commit, clientv3.OpPut(j.key("entry", l.Number), head+"\n"+string(parts[0])), clientv3.OpPut(j.headKey(), head))...)
	if err == nil {
		j.head, j.last = head, l
	}
	return err
}

func encode(l link) []byte {
	text, _ := json.Marshal(l) // it has only numbers and text
	return text
}

func (j *Journal) deleteAllBut(number uint64) (ops []clientv3.Op) {
	for _, kind := range []string{"entry", "part"} {
		ops = append(ops,
			clientv3.OpDelete(j.key(kind, 0), clientv3.WithRange(j.key(kind, number))),
			clientv3.OpDelete(j.key(kind, number+1), clientv3.WithRange(clientv3.GetPrefixRangeEnd(j.prefix+kind+"/"))))
	}
	return ops
}

// change is one step towards a new head. A try whose answer was lost may have got there already.
func (j *Journal) change(head string, conditions []clientv3.Cmp, ops ...clientv3.Op) error {
	response, err := j.txn(conditions, ops, clientv3.OpGet(j.headKey()))
	if err != nil || response.Succeeded {
		return err
	}
	if found := response.Responses[0].GetResponseRange().Kvs; len(found) > 0 && string(found[0].Value) == head {
		return nil
	}
	return shared.ErrMoved
}

// Watch implements shared.Backend.
func (j *Journal) Watch(changed func()) {
	j.Go(func() {
		for pause(j.ctx, 100*time.Millisecond) {
			if conn := j.conn.Load(); conn != nil {
				j.watch(conn, changed)
			}
		}
	})
}

// watch ends after a while, since one that was begun before etcd was restored waits for a revision far ahead.
func (j *Journal) watch(conn *clientv3.Client, changed func()) {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(j.ctx), time.Minute)
	defer cancel()
	for response := range conn.Watch(ctx, j.headKey()) {
		if n := len(response.Events); n > 0 && string(response.Events[n-1].Kv.Value) != *j.written.Load() {
			changed()
		}
	}
}
