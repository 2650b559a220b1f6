package control

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/user"
	"strconv"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/auth"
)

// A caller is whoever sent a request, as the audit trail names it.
type caller struct {
	Who, From string
	at        entrance
	// holder is nil except at api_listen.
	holder *auth.Holder
}

type callerKey struct{}

func (c caller) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// callerOf returns nobody at the open listener.
func callerOf(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
}

// socketCaller asks the kernel who is at the other end of the control socket.
func socketCaller(ctx context.Context, conn net.Conn) context.Context {
	c := caller{Who: "unknown", From: "control socket", at: controlSocket}
	if peer, err := api.Peer(conn); err == nil {
		c.Who, c.From = userOf(int(peer.Uid), int(peer.Pid)), fmt.Sprintf("control socket, process %d", peer.Pid)
	}
	return c.in(ctx)
}

func consoleCaller() caller {
	return caller{Who: userOf(os.Geteuid(), os.Getpid()), From: "console", at: controlSocket}
}

// userOf names a process's user, and whoever logged in and became that user, as by sudo.
func userOf(uid, pid int) string {
	name := userName(strconv.Itoa(uid))
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/loginuid", pid))
	// A process that no login began has 2^32-1.
	if login, err := strconv.ParseInt(string(text), 10, 32); err == nil && int(login) != uid {
		name += " (logged in as " + userName(string(text)) + ")"
	}
	return name
}

func userName(uid string) string {
	if u, err := user.LookupId(uid); err == nil {
		return u.Username
	}
	return "user " + uid
}
