package website

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
)

const (
	sessionLife = 12 * time.Hour
	maxSessions = 128
	maxPeers    = 256

	// Each address may try this many passwords at once, and then one in each interval.
	peerBurst    = 10
	peerInterval = 6 * time.Second
	// All addresses together are limited too, as checking a password takes CPU from the scales.
	totalBurst    = 30
	totalInterval = time.Second
)

var errTooManyLogins = errors.New("too many login attempts")

// logins knows who has signed in. The page sends its token in the Authorization header and not in
// a cookie, which a browser would add to other sites' requests and show to other ports of this host.
type logins struct {
	failures *logonce.Log
	total    *rate.Limiter
	// verifying lets one password be checked at a time.
	verifying sync.Mutex

	mu    sync.Mutex
	peers map[netip.Addr]*rate.Limiter
	// sessions has the digest of each good Authorization header, so a scraper's password is checked once.
	sessions map[digest]session
}

type digest [sha256.Size]byte

func digestOf(authorization string) digest { return sha256.Sum256([]byte(authorization)) }

type session struct {
	user string
	// users is who there was at the login. A new password, or the user's removal, ends the session.
	users   *access.Policy
	started time.Time
}

func newLogins(log *slog.Logger) *logins {
	return &logins{
		failures: logonce.New(log), total: rate.NewLimiter(rate.Every(totalInterval), totalBurst),
		peers: map[netip.Addr]*rate.Limiter{}, sessions: map[digest]session{},
	}
}

// userOf gives the user whose token or password the request bears, or nothing.
func (l *logins) userOf(request *http.Request, users *access.Policy) (string, error) {
	authorization := request.Header.Get("Authorization")
	if authorization == "" || users == nil {
		return "", nil
	}
	l.mu.Lock()
	known, found := l.sessions[digestOf(authorization)]
	l.mu.Unlock()
	if found && time.Since(known.started) < sessionLife && users.SamePassword(known.users, known.user) {
		return known.user, nil
	}
	user, password, isBasic := request.BasicAuth()
	if !isBasic {
		return "", nil
	}
	if good, err := l.verify(peerOf(request), users, user, password); !good {
		return "", err
	}
	l.remember(authorization, users, user)
	return user, nil
}

// signIn gives the Authorization header to use from now on, or nothing for a wrong password.
func (l *logins) signIn(peer netip.Addr, users *access.Policy, user, password string) (string, error) {
	if users == nil {
		return "", nil
	}
	if good, err := l.verify(peer, users, user, password); !good {
		return "", err
	}
	authorization := "Bearer " + rand.Text()
	l.remember(authorization, users, user)
	return authorization, nil
}

func (l *logins) signOut(authorization string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.sessions, digestOf(authorization))
}

func (l *logins) verify(peer netip.Addr, users *access.Policy, user, password string) (bool, error) {
	if !l.limiterOf(peer).Allow() || !l.total.Allow() {
		return false, errTooManyLogins
	}
	l.verifying.Lock()
	defer l.verifying.Unlock()
	good := users.Verify(user, password)
	if good {
		l.failures.Clear("http login", "an HTTP login has succeeded again")
	} else {
		// The name is left out, as it may be a password typed into the wrong field.
		l.failures.Fail("http login", "an HTTP login was refused", fmt.Errorf("wrong user name or password from %s", peer))
	}
	return good, nil
}

func (l *logins) limiterOf(peer netip.Addr) *rate.Limiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.peers[peer] == nil {
		if len(l.peers) == maxPeers {
			clear(l.peers)
		}
		l.peers[peer] = rate.NewLimiter(rate.Every(peerInterval), peerBurst)
	}
	return l.peers[peer]
}

// remember ends the oldest session if there are too many.
func (l *logins) remember(authorization string, users *access.Policy, user string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if len(l.sessions) >= maxSessions {
		oldest, started := digest{}, now
		for key, known := range l.sessions {
			if !known.started.After(started) {
				oldest, started = key, known.started
			}
		}
		delete(l.sessions, oldest)
	}
	l.sessions[digestOf(authorization)] = session{user, users, now}
}
