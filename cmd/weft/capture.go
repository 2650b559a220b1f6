package main

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/operator/capture"
	"github.com/weft-sm/weft/internal/text/exit"
)

// captureFlags say whether to keep the MADs that pass the local port.
type captureFlags struct {
	path string
	mib  uint32
}

func (c *captureFlags) bind(flags *pflag.FlagSet) {
	flags.StringVar(&c.path, "capture", "", "write every MAD, without its keys, to a pcap `FILE`")
	flags.Uint32Var(&c.mib, "capture-limit", 128, "`MIB` at which the capture is renamed to FILE.1, and begins again")
}

// tap returns an opener whose ports are captured until end is called. warn is told why the capture is not whole.
func (c *captureFlags) tap(open opener, warn func(error)) (tapped opener, end func(), err error) {
	switch {
	case c.path == "":
		return open, func() {}, nil
	case c.mib == 0:
		return nil, nil, exit.BadInput(errors.New("--capture-limit must be at least 1"))
	}
	file, err := capture.Create(c.path, int64(c.mib)<<20, warn)
	if err != nil {
		return nil, nil, exit.BadInput(err)
	}
	return func(readOnly bool) (hw.Transport, error) {
		t, err := open(readOnly)
		if err != nil {
			return nil, err
		}
		return file.Tap(t), nil
	}, file.Close, nil
}
