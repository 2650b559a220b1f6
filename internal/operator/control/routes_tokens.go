package control

import (
	"context"
	"net/url"

	"github.com/weft-sm/weft/internal/operator/api"
)

func (s *Server) tokenRoutes() []route {
	return []route{
		query("tokens", "The names of the tokens", func(context.Context, url.Values) ([]api.Token, error) { return s.tokens.List(), nil }).socketOnly(),
		change("token/create?name&read_only:bool", "Create a token, which is shown only here", s.createToken).socketOnly(),
		// The name may be the token, given by mistake. One that is accepted is in the outcome.
		command("token/revoke?name:secret", "End a token", s.revokeToken).socketOnly(),
	}
}

func (s *Server) createToken(ctx context.Context, q url.Values) (api.NewToken, error) {
	secret, err := s.tokens.Create(ctx, q.Get("name"), callerOf(ctx).Who, isOn(q, "read_only"))
	return api.NewToken{Outcome: api.Outcome{Message: "The token " + q.Get("name") + " is created."}, Token: secret}, err
}

func (s *Server) revokeToken(ctx context.Context, q url.Values) (string, error) {
	name, err := s.tokens.Revoke(ctx, q.Get("name"))
	return "The token " + name + " is revoked.", err
}
