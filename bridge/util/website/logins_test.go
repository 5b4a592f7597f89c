package website

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

func onlyAnna(t *testing.T) *access.Policy {
	hash, hashErr := access.HashPassword("secret")
	users, err := access.NewPolicy([]access.User{{Name: "anna", PasswordHash: settings.Secret(hash)}}, "", nil)
	if err := errors.Join(hashErr, err); err != nil {
		t.Fatal(err)
	}
	return users
}

func TestLoginsAreLimitedAndSessionsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		known, users := newLogins(slog.New(slog.DiscardHandler)), onlyAnna(t)
		clumsy, other := netip.MustParseAddr("127.0.0.2"), netip.MustParseAddr("127.0.0.3")
		for i := range peerBurst + 1 {
			if token, err := known.signIn(clumsy, users, "anna", "wrong"); token != "" || errors.Is(err, errTooManyLogins) != (i == peerBurst) {
				t.Fatalf("attempt %d: %q, %v", i, token, err)
			}
		}
		if token, _ := known.signIn(other, users, "anna", "secret"); token == "" {
			t.Error("one address locked another out")
		}
		time.Sleep(peerInterval)
		token, _ := known.signIn(clumsy, users, "anna", "secret")
		for _, want := range []string{"anna", ""} {
			if user, _ := known.userOf(&http.Request{Header: http.Header{"Authorization": {token}}}, users); user != want {
				t.Errorf("the token is of %q, want %q", user, want)
			}
			time.Sleep(sessionLife)
		}
	})
}

func TestOffLoopbackOnlyThisMachinesMonitorsNeedNoPassword(t *testing.T) {
	users := onlyAnna(t)
	server := &Server{access: func() Access { return Access{Users: users} }, logins: newLogins(slog.New(slog.DiscardHandler))}
	for peer, want := range map[string]int{"127.0.0.1:1": http.StatusOK, "192.0.2.1:1": http.StatusUnauthorized} {
		request, answer := httptest.NewRequest(http.MethodGet, "http://localhost/", nil), httptest.NewRecorder()
		request.RemoteAddr = peer
		server.admit(Route{Needs: Monitor, Handle: func(http.ResponseWriter, *http.Request, Visitor) {}})(answer, request)
		if who, _ := server.identify(request); who.CanRead || answer.Code != want {
			t.Errorf("from %s: may read the page %t, the metrics give %d", peer, who.CanRead, answer.Code)
		}
	}
}
