// Package capture writes the MADs that pass a port to a pcap file, with their keys blanked.
package capture

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"sync"
	"time"
)

const (
	// maxWaiting bounds the frames that wait for a slow disk. The port never waits: later ones are left out.
	maxWaiting = 1 << 16
	// closeTime is how long Close waits for a pipe that nobody reads.
	closeTime = 2 * time.Second
)

// A File is a capture in progress. When it reaches its limit it is renamed to PATH.1, and begins again.
type File struct {
	path  string
	limit int64
	warn  func(error)

	mu      sync.Mutex
	waiting []frame
	dropped int
	file    *os.File
	wake    chan struct{}
	closed  bool

	// These are the writer's, until done is closed.
	buffer *bufio.Writer
	// room is what the file may still take, or negative for a pipe.
	room   int64
	done   chan struct{}
	failed bool
}

// Create begins a capture of at most limit bytes a file. warn is told why it is not whole.
func Create(path string, limit int64, warn func(error)) (*File, error) {
	f := &File{path: path, limit: limit, warn: warn, wake: make(chan struct{}, 1), done: make(chan struct{})}
	if err := f.begin(); err != nil {
		return nil, fmt.Errorf("the capture: %w", err)
	}
	go f.write()
	return f, nil
}

func (f *File) begin() error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.file = file
	f.mu.Unlock()
	f.buffer, f.room = bufio.NewWriterSize(file, 64<<10), f.limit-int64(len(fileHeader))
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		f.room = -1
	}
	_, err = file.Write(fileHeader)
	return err
}

// add has fill make the next frame, if there is room for one.
func (f *File) add(fill func(*frame)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.closed:
	case len(f.waiting) == maxWaiting:
		f.dropped++
	default:
		f.waiting = append(f.waiting, frame{at: time.Now()})
		fill(&f.waiting[len(f.waiting)-1])
		select {
		case f.wake <- struct{}{}:
		default:
		}
	}
}

func (f *File) write() {
	defer close(f.done)
	var frames []frame
	for open := true; open; {
		_, open = <-f.wake
		f.mu.Lock()
		frames, f.waiting = f.waiting, frames[:0]
		f.mu.Unlock()
		if f.failed {
			continue
		}
		if err := f.writeFrames(frames); err != nil {
			f.failed = true
			f.warn(fmt.Errorf("the capture has stopped: %w", err))
		}
	}
}

func (f *File) writeFrames(frames []frame) error {
	for i := range frames {
		data := frames[i].record()
		size := int64(len(data))
		if f.room >= 0 && f.room < size {
			if err := cmp.Or(f.buffer.Flush(), f.file.Close(), os.Rename(f.path, f.path+".1")); err != nil {
				return err
			}
			if err := f.begin(); err != nil {
				return err
			}
		}
		f.room -= size
		if _, err := f.buffer.Write(data); err != nil {
			return err
		}
	}
	return f.buffer.Flush()
}

// Close writes what waits.
func (f *File) Close() {
	f.mu.Lock()
	f.closed = true
	close(f.wake)
	_ = f.file.SetWriteDeadline(time.Now().Add(closeTime)) // only a pipe has one
	f.mu.Unlock()
	<-f.done
	if err := f.file.Close(); err != nil && !f.failed {
		f.warn(fmt.Errorf("the capture: %w", err))
	}
	if f.dropped > 0 {
		f.warn(fmt.Errorf("the capture lacks %d packets, since %s could not be written fast enough", f.dropped, f.path))
	}
}
