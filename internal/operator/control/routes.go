package control

import (
	"context"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/operator/api"
)

// routes is all of version 1. Every listener, the audit trail and the OpenAPI file go by it.
func (s *Server) routes() []route {
	return slices.Concat(
		s.queries(),
		s.commands(),
		s.linkRoutes(),
		s.viewRoutes(),
		s.tenantRoutes(),
		s.jobRoutes(),
		s.tokenRoutes(),
		s.ufmRoutes(),
	)
}

// An entrance is a way into the daemon. Each has the routes of those before it.
type entrance uint8

const (
	openListener entrance = iota
	apiListener
	controlSocket
)

// A route is a question or a change, declared once.
type route struct {
	method, name, about string
	arguments           []argument
	answer              reflect.Type
	// ufm is the path of one of UFM's routes, after its prefix. Its name is then only for the audit trail.
	ufm string
	// from is the first entrance that has the route.
	from entrance
	run  func(ctx context.Context, q url.Values) (any, error)
	// await, if not nil, holds a request until it is worth answering.
	await func(ctx context.Context, q url.Values)
}

// declare takes a usage such as "join?pkey&node:list&limited:bool".
func declare[T any](method, usage, about string, from entrance, run func(context.Context, url.Values) (T, error)) route {
	name, rest, _ := strings.Cut(usage, "?")
	r := route{method: method, name: name, about: about, arguments: parseArguments(rest), answer: reflect.TypeFor[T](), from: from}
	r.run = func(ctx context.Context, q url.Values) (any, error) {
		if err := checkBools(r.arguments, q); err != nil {
			return nil, err
		}
		return run(ctx, q)
	}
	return r
}

// query declares a route that changes nothing.
func query[T any](usage, about string, answer func(context.Context, url.Values) (T, error)) route {
	return declare(http.MethodGet, usage, about, openListener, answer)
}

// A result is an api.Outcome, or a struct that embeds one.
type result interface{ Summary() string }

// change declares a route that changes something, and so is recorded in the audit trail.
func change[T result](usage, about string, do func(context.Context, url.Values) (T, error)) route {
	return declare(http.MethodPost, usage, about, apiListener, do)
}

// command is change for one that has only a message to answer with.
func command(usage, about string, do func(context.Context, url.Values) (string, error)) route {
	return change(usage, about, func(ctx context.Context, q url.Values) (api.Outcome, error) {
		message, err := do(ctx, q)
		return api.Outcome{Message: message}, err
	})
}

// authenticated keeps a query off the listener that anybody may ask.
func (r route) authenticated() route {
	r.from = apiListener
	return r
}

// socketOnly keeps a route to the daemon's owner: it concerns the process, its files or who may use it.
func (r route) socketOnly() route {
	r.from = controlSocket
	return r
}

// paths lists where a route is served.
func (r route) paths() []string {
	if r.ufm != "" {
		return []string{"/ufmRest" + r.ufm, "/ufmRestV3" + r.ufm}
	}
	return []string{api.Prefix + r.name}
}

func (r route) awaiting(await func(context.Context, url.Values)) route {
	r.await = await
	return r
}
