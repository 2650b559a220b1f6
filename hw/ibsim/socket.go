package ibsim

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// probeInterval is how long a blocking read waits before the simulator is checked for life.
const probeInterval = 250 * time.Millisecond

func bind(name string) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	timeout := unix.NsecToTimeval(probeInterval.Nanoseconds())
	return fd, errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: name}),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &timeout))
}

func connect(fd int, name string) error { return unix.Connect(fd, &unix.SockaddrUnix{Name: name}) }

func isTransient(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }

// isPeerGone also covers a slot that the simulator has given to another client.
func isPeerGone(err error) bool {
	return errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ENOTCONN) ||
		errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPERM)
}
