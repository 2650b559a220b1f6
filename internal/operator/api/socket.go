package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// SocketName is the control socket's name in the state directory.
const SocketName = "weft.sock"

// atSocket calls use with an address for a state directory's socket, however long its path.
func atSocket(stateDir string, use func(address string) error) error {
	if path := filepath.Join(stateDir, SocketName); len(path) < len(unix.RawSockaddrUnix{}.Path) {
		return use(path)
	}
	dir, err := os.Open(stateDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), SocketName))
}

// abstractSocket is for a directory that cannot be written. It has no permissions, so each end checks the other's user.
func abstractSocket(stateDir string) string {
	path, _ := filepath.Abs(stateDir)
	return fmt.Sprintf("@weft-%x", sha256.Sum256([]byte(cmp.Or(path, stateDir))))
}

// Listen opens a control socket that only the daemon's user and root can use. The directory must be locked.
func Listen(stateDir string) (listener net.Listener, remove func(), err error) {
	// Linux gives the file the socket's own mode, so there is no moment at which others may connect.
	private := net.ListenConfig{Control: OnSocket(func(fd int) error { return unix.Fchmod(fd, 0o600) })}
	remove = func() { os.Remove(filepath.Join(stateDir, SocketName)) }
	remove() // one that is there was left by a daemon that is dead
	err = atSocket(stateDir, func(address string) error {
		listener, err = private.Listen(context.Background(), "unix", address)
		return err
	})
	if err == nil {
		listener.(*net.UnixListener).SetUnlinkOnClose(false)
		return listener, remove, nil
	}
	listener, err = net.Listen("unix", abstractSocket(stateDir))
	return trustedOnly{listener}, func() {}, err
}

// Dial connects to the daemon that has a state directory.
func Dial(ctx context.Context, stateDir string) (conn net.Conn, err error) {
	err = atSocket(stateDir, func(address string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", address)
		return err
	})
	if err == nil {
		return conn, nil
	}
	conn, absent := new(net.Dialer).DialContext(ctx, "unix", abstractSocket(stateDir))
	switch {
	case absent != nil:
		return nil, err
	case !isTrusted(conn):
		conn.Close()
		return nil, fs.ErrPermission
	}
	return conn, nil
}

// OnSocket makes a net.ListenConfig's Control of a function that takes the descriptor.
func OnSocket(prepare func(fd int) error) func(string, string, syscall.RawConn) error {
	return func(_, _ string, c syscall.RawConn) (err error) {
		unusable := c.Control(func(fd uintptr) { err = prepare(int(fd)) })
		return cmp.Or(unusable, err)
	}
}

// Peer returns the user and the process at the other end of a control socket.
func Peer(conn net.Conn) (peer *unix.Ucred, err error) {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err == nil {
		err = OnSocket(func(fd int) (err error) {
			peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
			return err
		})("", "", raw)
	}
	return peer, err
}

// isTrusted reports whether the other end is root's or this user's.
func isTrusted(conn net.Conn) bool {
	peer, err := Peer(conn)
	return err == nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid())
}

type trustedOnly struct{ net.Listener }

func (l trustedOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || isTrusted(conn) {
			return conn, err
		}
		conn.Close()
	}
}
