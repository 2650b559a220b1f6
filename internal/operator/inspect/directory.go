package inspect

import (
	"cmp"
	"sync"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/subnet"
)

// A Directory keeps the indexes of nodes from one question to the next, for as long as the same nodes have the
// same names. So a call that names one host does not pay for all. The zero value is ready for any goroutine.
type Directory struct {
	mu  sync.Mutex
	net *subnet.Subnet
	// config stands for the reading of the node-name map.
	config *config.Config
	byGUID map[uint64]int32
	byName map[string][]int32
}

// Using has the fabric's indexes kept in a directory.
func (f *Fabric) Using(d *Directory) *Fabric {
	f.directory = d
	return f
}

// consult locks the directory, with the indexes that are right for this fabric.
func (f *Fabric) consult() *Directory {
	d := cmp.Or(f.directory, new(Directory))
	d.mu.Lock()
	if f.policy != nil && d.config != f.policy.Config {
		d.config, d.byName = f.policy.Config, nil
	}
	for _, pair := range f.ChangedSince(d.net) {
		if was, is := pair[0], pair[1]; was == nil || is == nil || was.Info.GUID() != is.Info.GUID() || was.Description != is.Description {
			d.byGUID, d.byName = nil, nil
			break
		}
	}
	d.net = f.WithoutRoutes()
	return d
}

// index finds a node by its GUID.
func (f *Fabric) index(guid uint64) (int32, bool) {
	if f.indexes == nil {
		d := f.consult()
		if d.byGUID == nil {
			d.byGUID = make(map[uint64]int32, len(f.Nodes))
			for i, n := range f.Nodes {
				if n != nil {
					d.byGUID[n.Info.GUID()] = int32(i)
				}
			}
		}
		f.indexes = d.byGUID
		d.mu.Unlock()
	}
	i, ok := f.indexes[guid]
	return i, ok
}

// adaptersByName returns a shared index.
func (f *Fabric) adaptersByName() map[string][]int32 {
	d := f.consult()
	defer d.mu.Unlock()
	if d.byName == nil {
		d.byName = f.indexAdapters()
	}
	return d.byName
}
