// Package etcd keeps the journal of the shared records in etcd.
package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

const (
	// A request that went to a leader which has died is never answered, so it is tried again well within the time that it has.
	requestTime = 4 * time.Second
	firstTry    = time.Second
	retryPause  = 50 * time.Millisecond
)

// Options say how to reach etcd, and where in it a subnet's keys are.
type Options struct {
	Endpoints         []string
	Prefix            string
	CACert, Cert, Key string
	User, Password    string
}

// TLS returns the settings for https endpoints, and nil for others.
func (o Options) TLS() (*tls.Config, error) {
	if len(o.Endpoints) == 0 || !strings.HasPrefix(o.Endpoints[0], "https:") {
		return nil, nil
	}
	// The certificate is read again for each connection, so it can be renewed.
	config, err := transport.TLSInfo{TrustedCAFile: o.CACert, CertFile: o.Cert, KeyFile: o.Key, Logger: zap.NewNop()}.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("the files of etcd_cacert, etcd_cert and etcd_key cannot be used: %w", err)
	}
	return config, nil
}

// A client connects when it is first used, since etcd may be down for as long as it likes.
type client struct {
	config clientv3.Config
	ctx    context.Context
	cancel context.CancelFunc
	// running counts the goroutines that Close waits for.
	running sync.WaitGroup
	// conn is nil until it has been made, and after a failure.
	conn atomic.Pointer[clientv3.Client]
}

func newClient(o Options) (*client, error) {
	security, err := o.TLS()
	if err != nil {
		return nil, err
	}
	c := &client{}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.config = clientv3.Config{
		Endpoints: o.Endpoints, TLS: security, Username: o.User, Password: o.Password, Context: c.ctx, Logger: zap.NewNop(),
		DialTimeout: requestTime / 2, DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: requestTime,
		MaxUnaryRetries: 2, // the second is with a new token
		DialOptions: []grpc.DialOption{
			grpc.WithNoProxy(), grpc.WithChainUnaryInterceptor(failFast),
			// By default, a member that has been away for a while is tried every two minutes.
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}, MinConnectTimeout: requestTime,
			}),
		},
	}
	return c, nil
}

// failFast has a request say why no member can be reached, where the client would let it time out.
func failFast(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return invoke(ctx, method, request, reply, conn, append(options, grpc.WaitForReady(false))...)
}

// txn runs a transaction that may be repeated.
func (c *client) txn(conditions []clientv3.Cmp, then []clientv3.Op, otherwise ...clientv3.Op) (*clientv3.TxnResponse, error) {
	conn := c.conn.Load()
	if conn == nil {
		var err error
		if conn, err = clientv3.New(c.config); err != nil {
			return nil, c.explain(err)
		}
		c.conn.Store(conn)
	}
	whole, cancel := context.WithTimeout(clientv3.WithRequireLeader(c.ctx), requestTime)
	defer cancel()
	for limit := firstTry; ; {
		ctx, cancel := context.WithTimeout(whole, limit)
		response, err := conn.Txn(ctx).If(conditions...).Then(then...).Else(otherwise...).Commit()
		timedOut := ctx.Err() != nil
		cancel()
		if err == nil {
			return response, nil
		}
		if timedOut {
			limit += firstTry / 2
		}
		unreachable := conn.ActiveConnection().GetState() == connectivity.TransientFailure
		if unreachable || !timedOut && !isPassing(err) || !pause(whole, retryPause) {
			// An etcd that has been restarted or restored leaves a request with an old token unanswered.
			c.conn.Store(nil)
			conn.Close()
			return nil, c.explain(err)
		}
	}
}

// isPassing reports whether another member, or a new leader, may do better.
func isPassing(err error) bool {
	var coded interface{ Code() codes.Code }
	if errors.As(err, &coded) {
		return coded.Code() == codes.Unavailable
	}
	return status.Code(err) == codes.Unavailable || status.Code(err) == codes.DeadlineExceeded
}

// pause reports whether it has lasted.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *client) explain(err error) error {
	cause := status.Convert(err).Message()
	if _, quoted, ok := strings.Cut(cause, `desc = "transport: `); ok {
		cause = strings.TrimSuffix(quoted, `"`)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		cause = "no answer in time"
	}
	return fmt.Errorf("etcd at %s: %s", strings.Join(c.config.Endpoints, ","), cause)
}

// Go implements shared.Backend.
func (c *client) Go(work func()) { c.running.Go(work) }

// Close ends the requests that are waiting.
func (c *client) Close() {
	c.cancel()
	c.running.Wait()
	if conn := c.conn.Load(); conn != nil {
		conn.Close()
	}
}
