package control

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/textfile"
)

const (
	tokens    = shared.Kind[token]("tokens")
	maxTokens = 1000
	// tokenPrefix lets a scanner find a token that has leaked, and is no base64.
	tokenPrefix = "weft_"
)

// A name may be a certificate's, which is a host's or a URI.
var tokenName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@:/-]{0,254}$`)

type token struct {
	// Hash needs neither salt nor rounds, since a token is 130 random bits.
	Hash     string    `json:"sha256"`
	ReadOnly bool      `json:"read_only,omitempty"`
	Created  time.Time `json:"created"`
	By       string    `json:"by"`
}

func hashToken(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

func (s *Server) tokenRoutes() []route {
	return []route{
		query("tokens", "The names of the tokens", s.listTokens).socketOnly(),
		change("token/create?name&read_only:bool", "Create a token, which is shown only here", s.createToken).socketOnly(),
		// The name may be the token, given by mistake. One that is accepted is in the outcome.
		command("token/revoke?name:secret", "End a token", s.revokeToken).socketOnly(),
	}
}

func (s *Server) listTokens(context.Context, url.Values) (list []api.Token, _ error) {
	for name, t := range tokens.All(s.Shared) {
		list = append(list, api.Token{Name: name, ReadOnly: t.ReadOnly, Created: t.Created, By: t.By})
	}
	return list, nil
}

func (s *Server) createToken(ctx context.Context, q url.Values) (api.NewToken, error) {
	name, secret := q.Get("name"), tokenPrefix+rand.Text()
	readOnly, err := isOn(q, "read_only")
	if err != nil {
		return api.NewToken{}, err
	}
	if !tokenName.MatchString(name) {
		return api.NewToken{}, exit.BadInput(errors.New("a token's name is a letter or digit, and then up to 254 more or any of . _ - @ : /"))
	}
	created := token{Hash: hashToken(secret), ReadOnly: readOnly, Created: time.Now().UTC().Truncate(time.Second), By: callerOf(ctx).Who}
	err = s.Shared.Change(ctx, func(tx *shared.Tx) error {
		if _, taken := tokens.Get(tx, name); taken {
			return exit.BadInput(fmt.Errorf("there is a token named %s already; revoke it, or choose another name", name))
		}
		if tokens.Len(tx) >= maxTokens {
			return exit.BadInput(fmt.Errorf("the limit of %d tokens is reached; revoke one", maxTokens))
		}
		tokens.Put(tx, name, created)
		return nil
	})
	return api.NewToken{Outcome: api.Outcome{Message: "The token " + name + " is created."}, Token: secret}, err
}

// revokeToken also takes the token itself, which may be all that is known of one that has leaked.
func (s *Server) revokeToken(ctx context.Context, q url.Values) (string, error) {
	name := q.Get("name")
	if h := s.tokens.bySecret(name); h != nil {
		name = h.name
	}
	err := s.Shared.Change(ctx, func(tx *shared.Tx) error {
		if _, found := tokens.Get(tx, name); !found {
			return exit.BadInput(fmt.Errorf("no token has that name%s", textfile.Suggest(name, tokens.Names(tx)...)))
		}
		tokens.Delete(tx, name)
		return nil
	})
	return "The token " + name + " is revoked.", err
}

// A holder is whoever has a token, or a certificate of its name.
type holder struct {
	token
	name string
	// refusals paces those of its changes that are recorded, so that a reader cannot fill the audit trail.
	requests, refusals *rate.Limiter
}

// A tokenIndex follows the store.
type tokenIndex struct {
	mu            sync.RWMutex
	names, hashes map[string]*holder
}

func indexTokens(store *shared.Store) *tokenIndex {
	x := &tokenIndex{names: map[string]*holder{}, hashes: map[string]*holder{}}
	update := func(names []string) {
		x.mu.Lock()
		defer x.mu.Unlock()
		for _, name := range names {
			if old := x.names[name]; old != nil {
				delete(x.hashes, old.Hash)
				delete(x.names, name)
			}
			if t, found := tokens.Get(store, name); found {
				h := &holder{t, name, rate.NewLimiter(requestRate, requestBurst), rate.NewLimiter(rate.Every(time.Minute), refusalBurst)}
				x.names[name], x.hashes[t.Hash] = h, h
			}
		}
	}
	tokens.Watch(store, update)
	update(tokens.Names(store))
	return x
}

// bySecret takes a time that tells only of the hash, from which no token can be worked out.
func (x *tokenIndex) bySecret(secret string) *holder {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.hashes[hashToken(secret)]
}

func (x *tokenIndex) byName(name string) *holder {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.names[name]
}
