package opcua

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"
)

// browseBatch is how many nodes a walk asks about in one request, unless the server refuses that.
const browseBatch = 20

// Survey is what a server offers.
type Survey struct {
	// Offers lists its security for people.
	Offers string
	// Server has the best security that it offers, and its fingerprint as seen on the network.
	Server Server
	// BrowsedOpenly is set if the nodes were read with no security, although Server has some.
	BrowsedOpenly bool
	Variables     []Variable
	// Cut is set if there are more variables than were asked for.
	Cut bool
}

// Variable is a node with a value.
type Variable struct {
	// Name is made from its path. No other in the survey has it.
	Name  string
	Node  Node
	Value string
	// Usable is false for an array or a structure.
	Usable bool
}

// Browse lists up to limit variables under a node, or under Objects if that is empty. It only reads.
// Unless the security is given, it reads anonymously without any where the server allows that, since the
// server will not trust us yet. A login is never sent without security unless that is asked for.
func Browse(ctx context.Context, server Server, own *OwnCertificate, from Node, limit int) (*Survey, error) {
	if err := server.checkLogin(); err != nil {
		return nil, err
	}
	survey, err := browse(ctx, server, own, cmp.Or(from, Node(fmt.Sprintf("i=%d", id.ObjectsFolder))), limit)
	if err != nil {
		problem := explain(&server, own, err)
		return nil, errors.New(strings.TrimSuffix(problem.Text, ".") + ". " + problem.NextStep)
	}
	return survey, nil
}

func browse(ctx context.Context, server Server, own *OwnCertificate, from Node, limit int) (*Survey, error) {
	endpoints, err := discover(ctx, server.Endpoint)
	if err != nil {
		return nil, err
	}
	survey := &Survey{Offers: describeOffers(endpoints), Server: bestOffer(server, endpoints)}
	reader := survey.Server
	open := Server{Endpoint: server.Endpoint, Security: NoSecurity}
	if _, err := open.choose(endpoints); err == nil && server.Security == "" && server.tokenType() == ua.UserTokenTypeAnonymous {
		reader, survey.BrowsedOpenly = open, survey.Server.security() != NoSecurity
	}
	s, err := connect(ctx, &reader, own)
	if err != nil {
		return nil, err
	}
	defer s.close(ctx)
	namespaces, _, err := s.describe(ctx)
	if err != nil {
		return nil, err
	}
	start, err := from.resolve(namespaces)
	if err != nil {
		return nil, err
	}
	for _, batch := range []int{browseBatch, 1} {
		w := &walk{session: s, namespaces: namespaces, limit: limit, batch: batch, seen: map[string]bool{}, names: map[string]bool{}}
		survey.Variables, err = w.from(ctx, start)
		survey.Cut = w.cut
		if _, refused := errors.AsType[ua.StatusCode](err); !refused {
			break
		}
	}
	return survey, err
}

// bestOffer fills in the security that was not given.
func bestOffer(server Server, endpoints []*ua.EndpointDescription) Server {
	levels := []Security{Encrypt, Sign}
	switch {
	case server.Security != "":
		levels = []Security{server.Security}
	case server.tokenType() == ua.UserTokenTypeAnonymous:
		levels = append(levels, NoSecurity)
	}
	for _, security := range levels {
		for _, policy := range append([]Policy{server.Policy}, retiredPolicies...) {
			candidate := server
			candidate.Security, candidate.Policy = security, policy
			endpoint := candidate.offered(endpoints)
			if endpoint == nil {
				continue
			}
			if security != NoSecurity {
				candidate.Fingerprints = []Fingerprint{fingerprintOf(endpoint)}
			}
			return candidate
		}
	}
	return server
}
