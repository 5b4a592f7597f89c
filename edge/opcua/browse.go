package opcua

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/weighbridge-io/weighbridge/scales"
)

// maxBrowsed bounds a walk through a large or endless address space.
const maxBrowsed = 20_000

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
	w := &walk{session: s, namespaces: namespaces, limit: limit, survey: survey, seen: map[string]bool{}, names: map[string]bool{}}
	return survey, w.from(ctx, start)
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

// walk goes through the address space breadth first, so that a limit cuts off the deepest nodes.
type walk struct {
	session     *session
	namespaces  []string
	limit       int
	survey      *Survey
	seen, names map[string]bool
}

type visit struct {
	node *ua.NodeID
	path string
}

func (w *walk) from(ctx context.Context, start *ua.NodeID) error {
	for queue := []visit{{node: start}}; len(queue) > 0; queue = queue[1:] {
		children, err := w.children(ctx, queue[0].node)
		if err != nil {
			return err
		}
		for _, child := range children {
			node := child.NodeID.NodeID
			// Namespace 0 describes the server itself, and a property describes its parent.
			isProperty := child.ReferenceTypeID.IntID() == id.HasProperty
			if node.Namespace() == 0 || child.NodeID.ServerIndex != 0 || isProperty || w.seen[node.String()] {
				continue
			}
			if len(w.survey.Variables) == w.limit || len(w.seen) == maxBrowsed {
				w.survey.Cut = true
				return nil
			}
			w.seen[node.String()] = true
			next := visit{node, strings.TrimPrefix(queue[0].path+"."+child.BrowseName.Name, ".")}
			queue = append(queue, next)
			if child.NodeClass != ua.NodeClassVariable {
				continue
			}
			if err := w.add(ctx, next); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *walk) children(ctx context.Context, parent *ua.NodeID) (children []*ua.ReferenceDescription, err error) {
	response, err := call[*ua.BrowseResponse](ctx, w.session, &ua.BrowseRequest{
		View: &ua.ViewDescription{ViewID: ua.NewTwoByteNodeID(0)},
		NodesToBrowse: []*ua.BrowseDescription{{
			NodeID: parent, BrowseDirection: ua.BrowseDirectionForward,
			ReferenceTypeID: ua.NewNumericNodeID(0, id.HierarchicalReferences), IncludeSubtypes: true,
			NodeClassMask: uint32(ua.NodeClassObject | ua.NodeClassVariable), ResultMask: uint32(ua.BrowseResultMaskAll),
		}},
	})
	if err != nil {
		return nil, err
	}
	for results, pages := response.Results, 0; len(results) == 1; pages++ {
		children = append(children, results[0].References...)
		if len(results[0].ContinuationPoint) == 0 || len(children) > maxBrowsed || pages > maxBrowsed {
			break
		}
		more, err := call[*ua.BrowseNextResponse](ctx, w.session, &ua.BrowseNextRequest{ContinuationPoints: [][]byte{results[0].ContinuationPoint}})
		if err != nil {
			return nil, err
		}
		results = more.Results
	}
	return children, nil
}

func (w *walk) add(ctx context.Context, variable visit) error {
	values, err := w.session.read(ctx, variable.node)
	if err != nil {
		return err
	}
	node := variable.node.String()
	// A namespace's index may change when the server restarts. Its URI does not.
	if index := int(variable.node.Namespace()); index < len(w.namespaces) && !strings.Contains(w.namespaces[index], ";") {
		_, identifier, _ := strings.Cut(node, ";")
		node = "nsu=" + w.namespaces[index] + ";" + identifier
	}
	_, usable := convert(values[0].Value)
	w.survey.Variables = append(w.survey.Variables, Variable{w.nameFor(variable.path), Node(node), describeValue(values[0]), usable})
	return nil
}

// nameFor keeps the end of a long path, and numbers a name that is taken.
func (w *walk) nameFor(path string) string {
	const roomForNumber = 6
	path = string(slices.DeleteFunc([]rune(path), unicode.IsControl))
	path = strings.ToValidUTF8(path[max(0, len(path)-scales.MaxNameBytes+roomForNumber):], "")
	base := cmp.Or(strings.TrimSpace(path), "value")
	name := base
	for number := 2; w.names[name]; number++ {
		name = fmt.Sprintf("%s_%d", base, number)
	}
	w.names[name] = true
	return name
}
