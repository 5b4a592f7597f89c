package website

import (
	"errors"
	"net/http"
	"slices"
)

// Right is what a Route asks of a visitor.
type Right int

const (
	// Operate needs a user who is not read-only. It is the default.
	Operate Right = iota
	// Read needs a user, unless the site is on loopback and the request is made there.
	Read
	// Monitor needs a user, unless the request is made on this machine.
	Monitor
	// anyone is for what holds no data.
	anyone
)

// Visitor is who made a request, as a page needs to know it.
type Visitor struct {
	// User is empty for someone who has not signed in.
	User       string `json:"user"`
	CanRead    bool   `json:"canread"`
	CanOperate bool   `json:"canoperate"`
	CanSignIn  bool   `json:"cansignin"`
}

// identify fails only with errTooManyLogins. Credentials that are wrong count as none.
func (s *Server) identify(request *http.Request) (Visitor, error) {
	access := s.access()
	user, err := s.logins.userOf(request, access.Users)
	return Visitor{
		User:       user,
		CanRead:    user != "" || (s.loopback && isLocal(request)),
		CanOperate: user != "" && !slices.Contains(access.ReadOnly, user),
		CanSignIn:  access.Users != nil,
	}, err
}

// admit lets through the visitors who have the route's right.
func (s *Server) admit(route Route) http.HandlerFunc {
	return func(out http.ResponseWriter, request *http.Request) {
		if route.Needs == Monitor && isLocal(request) {
			route.Handle(out, request, Visitor{})
			return
		}
		who, err := s.identify(request)
		allowed := map[Right]bool{Operate: who.CanOperate, Read: who.CanRead, Monitor: who.User != "", anyone: true}[route.Needs]
		switch {
		case err != nil:
			refuseLogin(out, err)
		case allowed:
			route.Handle(out, request, who)
		case who.User != "":
			http.Error(out, "This user may only look.", http.StatusForbidden)
		case route.Needs == Monitor:
			out.Header().Set("WWW-Authenticate", `Basic realm="weighbridge", charset="UTF-8"`)
			refuseLogin(out, nil)
		default:
			http.Error(out, "Sign in first.", http.StatusUnauthorized)
		}
	}
}

func (s *Server) signIn(out http.ResponseWriter, request *http.Request) {
	var login struct {
		User     string `json:"user"`
		Password string `json:"password"`
	}
	if !ReadJSON(out, request, &login) {
		return
	}
	authorization, err := s.logins.signIn(peerOf(request), s.access().Users, login.User, login.Password)
	if authorization == "" {
		refuseLogin(out, err)
		return
	}
	WriteJSON(out, map[string]string{"authorization": authorization})
}

func (s *Server) signOut(out http.ResponseWriter, request *http.Request) {
	s.logins.signOut(request.Header.Get("Authorization"))
	out.WriteHeader(http.StatusNoContent)
}

func refuseLogin(out http.ResponseWriter, err error) {
	if errors.Is(err, errTooManyLogins) {
		out.Header().Set("Retry-After", "10")
		http.Error(out, "Too many attempts. Wait ten seconds.", http.StatusTooManyRequests)
		return
	}
	http.Error(out, "Wrong user name or password.", http.StatusUnauthorized)
}
