package history

import (
	"encoding/binary"
	"errors"
	"io"

	bolt "go.etcd.io/bbolt"
)

// checkTrees makes sure that no page of a file lies below itself. bbolt would descend for ever,
// and that ends a process, which no other damage can.
func checkTrees(tx *bolt.Tx, file io.ReaderAt) error {
	const headerSize, elementSize, branchFlag, leafFlag = 16, 16, 1, 2
	order, pageSize := binary.NativeEndian, int64(tx.DB().Info().PageSize)
	check := func(b *bolt.Bucket) error {
		seen, header := map[uint64]bool{}, make([]byte, headerSize)
		for pages := []uint64{uint64(b.Root())}; len(pages) > 0 && b.Root() != 0; pages = pages[1:] {
			at := int64(pages[0]) * pageSize
			_, err := file.ReadAt(header, at)
			flags := order.Uint16(header[8:])
			if err != nil || seen[pages[0]] || flags != branchFlag && flags != leafFlag {
				return errors.New("its pages form no tree")
			}
			if seen[pages[0]] = true; flags == leafFlag {
				continue
			}
			elements := make([]byte, max(int(order.Uint16(header[10:])), 1)*elementSize)
			if _, err := file.ReadAt(elements, at+headerSize); err != nil {
				return err
			}
			for ; len(elements) > 0; elements = elements[elementSize:] {
				pages = append(pages, order.Uint64(elements[8:]))
			}
		}
		return nil
	}
	if err := check(tx.Cursor().Bucket()); err != nil || tx.Bucket(bucketName) == nil {
		return err
	}
	return check(tx.Bucket(bucketName))
}
