package history

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// A file has one bucket. A key is a batch's stamp and a node's GUID, so that writes only append and a
// reader skips from batch to batch. The stamps rise, and none is below the time of a record in its batch.
// A value is the node's records, each as its time, length and data, and then a checksum of key and records.

const (
	// segments is how many files share the room of a series.
	segments = 8
	// reserve is left free on the disk, or a tenth of a small one, for the state that matters more.
	reserve = 64 << 20
)

var (
	be         = binary.BigEndian
	bucketName = []byte("records-1")
	errDamaged = errors.New("damaged")
)

// files are those of one series, numbered from the oldest.
type files struct {
	directory, prefix string
	share             int64
	damaged           func(error)
	// checked holds the files that checkTrees has passed.
	checked map[string]bool
}

type segment struct {
	number int
	size   int64
}

func (f *files) path(number int) string {
	return filepath.Join(f.directory, fmt.Sprintf("%s-%d.db", f.prefix, number))
}

// batchSize is well below the size of a file, and keeps transactions small in memory.
func (f *files) batchSize() int { return int(min(f.share/segments/8, 1<<20)) }

func (f *files) list() (found []segment, err error) {
	entries, err := os.ReadDir(f.directory)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	for _, entry := range entries {
		number, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(entry.Name(), f.prefix+"-"), ".db"))
		if info, err := entry.Info(); err == nil && entry.Name() == filepath.Base(f.path(number)) {
			found = append(found, segment{number, info.Size()})
		}
	}
	slices.SortFunc(found, func(a, b segment) int { return cmp.Compare(a.number, b.number) })
	return found, err
}

// append writes a batch to the last file or, if that is full or unusable, to a new one.
func (f *files) append(batch []record) error {
	found, err := f.list()
	if err = cmp.Or(err, os.MkdirAll(f.directory, 0o700)); err != nil {
		return err
	}
	var disk syscall.Statfs_t
	if syscall.Statfs(f.directory, &disk) == nil && disk.Bavail < min(reserve/uint64(disk.Bsize), disk.Blocks/10) {
		return syscall.ENOSPC
	}
	slices.SortStableFunc(batch, func(a, b record) int { return cmp.Compare(a.guid, b.guid) })
	write := func(older []segment, number int) error {
		if err := f.makeRoom(older); err != nil {
			return err
		}
		return f.use(number, false, func(db *bolt.DB) error { return db.Update(func(tx *bolt.Tx) error { return put(tx, batch) }) })
	}
	next := 1
	if last := len(found) - 1; last >= 0 {
		if next = found[last].number + 1; found[last].size <= f.share/segments {
			err := write(found[:last], found[last].number)
			if !errors.Is(err, errDamaged) && !errors.Is(err, bolterrors.ErrMaxSizeReached) {
				return err
			}
		}
	}
	if err = write(found, next); err != nil {
		os.Remove(f.path(next)) // or its beginning would count as damage
	}
	return err
}

// makeRoom deletes the oldest of some files until one more, of the greatest size, fits beside them.
func (f *files) makeRoom(older []segment) error {
	total := f.share / segments
	for _, s := range slices.Backward(older) {
		if total += s.size; total <= f.share {
			continue
		}
		if err := f.remove(s.number); err != nil {
			return err
		}
	}
	return nil
}

func (f *files) remove(number int) error {
	delete(f.checked, f.path(number))
	if err := os.Remove(f.path(number)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// use opens a file for one piece of work, so that none stays in memory. It deletes one that proves damaged.
func (f *files) use(number int, readOnly bool, work func(*bolt.DB) error) error {
	err := f.guarded(f.path(number), readOnly, work)
	errno, system := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil, errors.Is(err, bolterrors.ErrMaxSizeReached), errors.Is(err, bolterrors.ErrTimeout), system && errno != syscall.EIO:
		return err
	case strings.Contains(err.Error(), "file resize error"), strings.Contains(err.Error(), "file sync error"): // bbolt wraps neither cause
		return err
	}
	if failure := f.remove(number); failure != nil {
		return errors.Join(errDamaged, failure)
	}
	f.damaged(fmt.Errorf("%s was damaged (%w) and has been deleted", f.path(number), err))
	return errDamaged
}

// guarded turns what bbolt does on a bad page, a panic or a fault, into an error.
func (f *files) guarded(path string, readOnly bool, work func(*bolt.DB) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	var file *os.File
	defer func() { file.Close() }() // in case Open panics
	db, err := bolt.Open(path, 0o600, &bolt.Options{
		ReadOnly: readOnly, Timeout: time.Second, MaxSize: int(f.share / segments),
		OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
			file, err = os.OpenFile(name, flag, mode)
			return file, err
		},
	})
	if err != nil {
		return err
	}
	defer db.Close()
	if !f.checked[path] {
		if err := db.View(func(tx *bolt.Tx) error { return checkTrees(tx, file) }); err != nil {
			return err
		}
		f.checked[path] = true
	}
	db.AllocSize = 0 // grow by no more than is needed
	return work(db)
}

func keyOf(stamp, guid uint64) []byte { return be.AppendUint64(be.AppendUint64(nil, stamp), guid) }

func checksum(key, records []byte) []byte {
	return be.AppendUint32(nil, crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, records))
}

// put takes a batch that is sorted by GUID.
func put(tx *bolt.Tx, batch []record) error {
	bucket, err := tx.CreateBucketIfNotExists(bucketName)
	if err != nil {
		return err
	}
	bucket.FillPercent = 1
	stamp := uint64(max(slices.MaxFunc(batch, func(a, b record) int { return cmp.Compare(a.at, b.at) }).at, 0))
	if last, _ := bucket.Cursor().Last(); last != nil {
		stamp = max(stamp, be.Uint64(last)+1)
	}
	var value []byte
	for i, r := range batch {
		value = append(binary.AppendUvarint(be.AppendUint64(value, uint64(r.at)), uint64(len(r.data))), r.data...)
		if i+1 < len(batch) && batch[i+1].guid == r.guid {
			continue
		}
		key := keyOf(stamp, r.guid)
		if err := bucket.Put(key, append(value, checksum(key, value)...)); err != nil {
			return err
		}
		value = nil
	}
	return nil
}

// scan gives visit the records of each batch and node, the latest batch first.
func (f *files) scan(guids []uint64, from int64, visit func([]record) bool) error {
	found, err := f.list()
	more := true
	for _, s := range slices.Backward(found) {
		if !more || s.size == 0 { // a daemon was killed as it made the file
			continue
		}
		failure := f.use(s.number, true, func(db *bolt.DB) error {
			return db.View(func(tx *bolt.Tx) (err error) {
				if bucket := tx.Bucket(bucketName); bucket != nil {
					more, err = scanBucket(bucket, guids, uint64(from), visit)
				}
				return err
			})
		})
		if errors.Is(failure, errDamaged) {
			more = true
		} else {
			err = cmp.Or(err, failure)
		}
	}
	return err
}

func scanBucket(bucket *bolt.Bucket, guids []uint64, from uint64, visit func([]record) bool) (more bool, err error) {
	c := bucket.Cursor()
	for last, _ := c.Last(); last != nil; {
		stamp := be.Uint64(last)
		if stamp < from {
			return false, nil
		}
		for _, guid := range guids {
			key := keyOf(stamp, guid)
			if found, value := c.Seek(key); bytes.Equal(found, key) {
				records, err := decode(key, value)
				if err != nil || !visit(records) {
					return false, err
				}
			}
		}
		c.Seek(keyOf(stamp, 0))
		if last, _ = c.Prev(); last != nil && be.Uint64(last) >= stamp {
			return false, errors.New("its keys are out of order")
		}
	}
	return true, nil
}

func decode(key, value []byte) (records []record, err error) {
	rest := value[:max(len(value)-crc32.Size, 0)]
	if !bytes.Equal(checksum(key, rest), value[len(rest):]) {
		return nil, errors.New("a checksum is wrong")
	}
	for len(rest) > 0 {
		length, n := binary.Uvarint(rest[8:])
		records = append(records, record{be.Uint64(key[8:]), int64(be.Uint64(rest)), rest[8+n:][:length]})
		rest = rest[8+n+int(length):]
	}
	return records, nil
}
