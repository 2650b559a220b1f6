// Package auth keeps the API's tokens, and finds out who has sent a request.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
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
	// Each token may make RequestRate requests a second, and save up requestBurst.
	RequestRate, requestBurst = 2000, 4000
	refusalBurst              = 10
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

// List leaves the hashes out.
func (x *Tokens) List() (list []api.Token) {
	for name, t := range tokens.All(x.store) {
		list = append(list, api.Token{Name: name, ReadOnly: t.ReadOnly, Created: t.Created, By: t.By})
	}
	return list
}

// Create returns the token, of which only a hash is kept.
func (x *Tokens) Create(ctx context.Context, name, by string, readOnly bool) (string, error) {
	if !tokenName.MatchString(name) {
		return "", exit.BadInput(errors.New("a token's name is a letter or digit, and then up to 254 more or any of . _ - @ : /"))
	}
	secret := tokenPrefix + rand.Text()
	created := token{Hash: hashToken(secret), ReadOnly: readOnly, Created: time.Now().UTC().Truncate(time.Second), By: by}
	return secret, x.store.Change(ctx, func(tx *shared.Tx) error {
		if _, taken := tokens.Get(tx, name); taken {
			return exit.BadInput(fmt.Errorf("there is a token named %s already; revoke it, or choose another name", name))
		}
		if tokens.Len(tx) >= maxTokens {
			return exit.BadInput(fmt.Errorf("the limit of %d tokens is reached; revoke one", maxTokens))
		}
		tokens.Put(tx, name, created)
		return nil
	})
}

// Revoke returns the name. It also takes the token itself, which may be all that is known of one that has leaked.
func (x *Tokens) Revoke(ctx context.Context, name string) (string, error) {
	if h := x.bySecret(name); h != nil {
		name = h.name
	}
	err := x.store.Change(ctx, func(tx *shared.Tx) error {
		if _, found := tokens.Get(tx, name); !found {
			return exit.BadInput(fmt.Errorf("no token has that name%s", textfile.Suggest(name, tokens.Names(tx)...)))
		}
		tokens.Delete(tx, name)
		return nil
	})
	return name, err
}

// A Holder is whoever has a token, or a certificate of its name.
type Holder struct {
	token
	name string
	// Refusals paces those of its changes that are recorded, so that a reader cannot fill the audit trail.
	Requests, Refusals *rate.Limiter
}

// Tokens follows the store, so that a request costs one look-up.
type Tokens struct {
	store         *shared.Store
	mu            sync.RWMutex
	names, hashes map[string]*Holder
}

// Open indexes the tokens of a store.
func Open(store *shared.Store) *Tokens {
	x := &Tokens{store: store, names: map[string]*Holder{}, hashes: map[string]*Holder{}}
	update := func(names []string) {
		x.mu.Lock()
		defer x.mu.Unlock()
		for _, name := range names {
			if old := x.names[name]; old != nil {
				delete(x.hashes, old.Hash)
				delete(x.names, name)
			}
			if t, found := tokens.Get(store, name); found {
				h := &Holder{t, name, rate.NewLimiter(RequestRate, requestBurst), rate.NewLimiter(rate.Every(time.Minute), refusalBurst)}
				x.names[name], x.hashes[t.Hash] = h, h
			}
		}
	}
	tokens.Watch(store, update)
	update(tokens.Names(store))
	return x
}

// bySecret takes a time that tells only of the hash, from which no token can be worked out.
func (x *Tokens) bySecret(secret string) *Holder {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.hashes[hashToken(secret)]
}

func (x *Tokens) byName(name string) *Holder {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.names[name]
}
