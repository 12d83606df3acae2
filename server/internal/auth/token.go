package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
)

const minTokenLength = 16

var errUnknownToken = unauthenticated("the bearer token is unknown, expired or meant for another audience; send a current one")

// digest stands for a token. All have one length, so comparing them gives away nothing.
type digest [sha256.Size]byte

func digestOf(token string) digest { return sha256.Sum256([]byte(token)) }

type namedToken struct {
	name   string
	digest digest
}

// tokens are those from files.
type tokens []namedToken

// nameOf compares with every token, in constant time. It returns "" if none matches.
func (ts tokens) nameOf(sum digest) (name string) {
	for i := range ts {
		if subtle.ConstantTimeCompare(ts[i].digest[:], sum[:]) == 1 {
			name = ts[i].name
		}
	}
	return name
}

// add takes the tokens in a file, one to a line, so that an old and a new one can overlap.
func (ts *tokens) add(name string, file []byte) error {
	before := len(*ts)
	for i, line := range strings.Split(strings.TrimPrefix(string(file), "\ufeff"), "\n") {
		token := strings.TrimSpace(line)
		other := ts.nameOf(digestOf(token))
		switch {
		case token == "":
			continue
		case len(token) < minTokenLength || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
			return fmt.Errorf("has no token on line %d; write at least %d ASCII characters without spaces, as from \"openssl rand -hex 32\"", i+1, minTokenLength)
		case other != "" && other != name:
			return fmt.Errorf("has the same token as %q on line %d; give each caller its own", other, i+1)
		}
		*ts = append(*ts, namedToken{name, digestOf(token)})
	}
	if len(*ts) == before {
		return errors.New("is empty; write a token into it, as from \"openssl rand -hex 32\"")
	}
	return nil
}
