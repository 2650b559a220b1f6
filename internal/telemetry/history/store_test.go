package history

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
)

const bound = 16 << 20

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type rig struct {
	*Store
	t       *testing.T
	dir     string
	damaged int
}

func open(t *testing.T, dir string, bound int64) *rig {
	r := &rig{Store: New(), t: t, dir: dir}
	r.Attach(dir, bound, func(error) { r.damaged++ })
	return r
}

// content says which record it is, over and over.
func content(guid uint64, second, size int) []byte {
	return bytes.Repeat(be.AppendUint32(be.AppendUint32(nil, uint32(guid)), uint32(second)), size/8)
}

// fill adds a record for each of some nodes in each second.
func (r *rig) fill(series Series, from, to, nodes, size int) {
	for second := from; second < to; second++ {
		for guid := range uint64(nodes) {
			r.Add(series, guid, start.Add(time.Duration(second)*time.Second), content(guid, second, size))
		}
		if second%8 == 7 || second == to-1 {
			r.must(r.Flush())
		}
	}
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// seconds lists those for which a node has a record, and fails if one is not as it was added.
func (r *rig) seconds(series Series, guid uint64, from int) (found []int) {
	r.t.Helper()
	r.must(r.Scan(series, []uint64{guid}, start.Add(time.Duration(from)*time.Second), func(got uint64, at time.Time, data []byte) bool {
		second := int(at.Sub(start) / time.Second)
		if got != guid || !bytes.Equal(data, content(guid, second, len(data))) {
			r.t.Errorf("second %d of node %d has %x of node %d", second, guid, data, got)
		}
		found = append(found, second)
		return true
	}))
	return found
}

func (r *rig) size() (total int64) {
	entries, _ := os.ReadDir(r.dir)
	for _, entry := range entries {
		info, err := entry.Info()
		r.must(err)
		total += info.Size()
	}
	return total
}

func TestRecordsAreFoundOnDiskAndInMemory(t *testing.T) {
	r := open(t, t.TempDir(), bound)
	r.fill(Journal, 10, 30, 3, 8)
	r = open(t, r.dir, bound)
	r.fill(Journal, 5, 6, 3, 8) // the clock was set back
	r.Add(Journal, 1, start.Add(30*time.Second), content(1, 30, 8))
	if got := fmt.Sprint(r.seconds(Journal, 1, 26), len(r.seconds(Journal, 1, 0)), r.seconds(Errors, 1, 0), r.seconds(Journal, 7, 0)); got != "[30 29 28 27 26] 22 [] []" {
		t.Error(got)
	}
}

func TestTheOldestOfASeriesMakeRoomForItAlone(t *testing.T) {
	r := open(t, t.TempDir(), 2*bound)
	r.fill(Journal, 0, 1, 3, 8)
	for second := 0; second < 300; second += 10 {
		r.fill(Traffic, second, second+10, 100, 1000)
		if r.size() > bound+1<<20 {
			t.Fatalf("after %d s the files have %d bytes", second, r.size())
		}
	}
	reach := r.seconds(Traffic, 42, 0)
	if promised := time.Second / r.Interval(Traffic, 100, 100_000, time.Second); len(reach) < int(promised)*9/10 || reach[len(reach)-1] != 300-len(reach) || len(r.seconds(Journal, 1, 0)) != 1 {
		t.Errorf("%d records are left where %d were promised, back to %d", len(reach), promised, reach[len(reach)-1])
	}
	r = open(t, r.dir, bound)
	if r.fill(Traffic, 300, 301, 100, 1000); r.size() > bound/2+1<<20 {
		t.Errorf("under half the bound, the files have %d bytes", r.size())
	}
}

func TestRecordsWaitWithinABoundWhileTheDiskFails(t *testing.T) {
	obstacle := filepath.Join(t.TempDir(), "file")
	r := open(t, filepath.Join(obstacle, "below"), 32*bound)
	r.must(os.WriteFile(obstacle, nil, 0o600))
	for second := range 2000 {
		r.Add(Errors, 1, start.Add(time.Duration(second)*time.Second), content(1, second, 10_000))
	}
	if r.Flush() == nil {
		t.Fatal("it wrote below a file")
	}
	waiting := r.seconds(Errors, 1, 0)
	r.must(os.Remove(obstacle))
	r.must(r.Flush())
	if written := open(t, r.dir, 32*bound).seconds(Errors, 1, 0); len(waiting) != maxPending/(10_000+overhead) || waiting[0] != 1999 || !slices.Equal(waiting, written) {
		t.Errorf("%d records waited, and %d were written", len(waiting), len(written))
	}
}

func TestDamageLosesOneFileAtMost(t *testing.T) {
	whole := open(t, t.TempDir(), bound)
	whole.fill(Journal, 0, 64, 100, 64)
	first, errFirst := os.ReadFile(filepath.Join(whole.dir, "journal-1.db"))
	last, errLast := os.ReadFile(filepath.Join(whole.dir, "journal-2.db"))
	whole.must(errFirst)
	whole.must(errLast)
	const page = 4096
	noticed := 0
	for seed := range uint64(60) {
		random, r, spoilt := rand.New(rand.NewPCG(seed, 0)), open(t, t.TempDir(), bound), slices.Clone(last)
		for range 1 + random.IntN(8) {
			at := random.IntN(len(last)/page) * page
			switch block := spoilt[at:][:page]; seed % 6 {
			case 0:
				clear(block)
			case 1:
				_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(block[random.IntN(20):])
			case 2:
				block[random.IntN(64)] ^= 1 << random.IntN(8)
			case 3:
				copy(block[8:], last[random.IntN(len(last)/page)*page+8:])
			case 4:
				copy(block[random.IntN(20):], bytes.Repeat([]byte{0xff}, page))
			}
		}
		if seed%6 == 5 {
			spoilt = spoilt[:random.IntN(len(spoilt))]
		}
		r.must(os.WriteFile(filepath.Join(r.dir, "journal-1.db"), first, 0o600))
		r.must(os.WriteFile(filepath.Join(r.dir, "journal-2.db"), spoilt, 0o600))
		if random.IntN(2) == 0 {
			r.seconds(Journal, 42, 0)
		}
		r.fill(Journal, 64, 65, 100, 64)
		r.seconds(Journal, 42, 0)
		r.fill(Journal, 65, 66, 100, 64)
		if got := r.seconds(Journal, 42, 0); got[0] != 65 || got[len(got)-1] != 0 {
			t.Errorf("seed %d leaves %v", seed, got)
		}
		noticed += r.damaged
	}
	if noticed < 30 {
		t.Errorf("only %d damaged files were noticed", noticed)
	}
}

func TestAPageBelowItselfIsDamage(t *testing.T) {
	r := open(t, t.TempDir(), bound)
	r.fill(Journal, 0, 8, 100, 64)
	path := filepath.Join(r.dir, "journal-1.db")
	db, err := bolt.Open(path, 0o600, nil)
	r.must(err)
	var root uint64
	r.must(db.View(func(tx *bolt.Tx) error { root = uint64(tx.Bucket(bucketName).Root()); return nil }))
	r.must(db.Close())
	file, err := os.ReadFile(path)
	r.must(err)
	branch := file[int(root)*os.Getpagesize():]
	for i := range int(binary.NativeEndian.Uint16(branch[10:])) {
		binary.NativeEndian.PutUint64(branch[16+16*i+8:], root)
	}
	r.must(os.WriteFile(path, file, 0o600))
	if r = open(t, r.dir, bound); r.seconds(Journal, 1, 0) != nil || r.damaged != 1 {
		t.Errorf("%d files were damaged", r.damaged)
	}
}
