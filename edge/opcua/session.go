package opcua

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"
)

var errChannelRefused = errors.New("the server refused the secure connection")

// session is one logged-in connection. It is never resumed: after any failure we start afresh, which is
// also what a restarted server needs.
type session struct {
	channel *channel
	// token is nil until the server has created the session.
	token *ua.NodeID
}

// discover asks what a server offers. That needs no security, and sends nothing about us.
func discover(ctx context.Context, endpoint string) ([]*ua.EndpointDescription, error) {
	plain, err := openChannel(ctx, endpoint, plainChannel())
	if err != nil {
		return nil, err
	}
	defer plain.close()
	offers, err := call[*ua.GetEndpointsResponse](ctx, &session{channel: plain}, &ua.GetEndpointsRequest{EndpointURL: endpoint})
	if err != nil {
		return nil, err
	}
	return offers.Endpoints, nil
}

// connect logs in at the configured address, whatever name the server has for itself.
func connect(ctx context.Context, server *Server, own *OwnCertificate) (*session, error) {
	endpoints, err := discover(ctx, server.Endpoint)
	if err != nil {
		return nil, err
	}
	endpoint, err := server.choose(endpoints)
	if err != nil {
		return nil, err
	}
	login, err := newLogin(server, endpoint, own)
	if err != nil {
		return nil, err
	}
	opened, err := openChannel(ctx, server.Endpoint, login.channelConfig())
	if err != nil && server.security() != NoSecurity && ctx.Err() == nil {
		return nil, fmt.Errorf("%w: %w", errChannelRefused, err)
	}
	if err != nil {
		return nil, err
	}
	s := &session{channel: opened}
	if err := login.start(ctx, s); err != nil {
		s.close(ctx)
		return nil, err
	}
	return s, nil
}

func (s *session) close(ctx context.Context) {
	defer s.channel.close()
	if s.token == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closePatience)
	defer cancel()
	// A server that misses this frees the session by itself.
	_, _ = call[*ua.CloseSessionResponse](ctx, s, &ua.CloseSessionRequest{DeleteSubscriptions: true})
}

func valueOf(node *ua.NodeID) *ua.ReadValueID {
	return &ua.ReadValueID{NodeID: node, AttributeID: ua.AttributeIDValue, DataEncoding: &ua.QualifiedName{}}
}

// read gives one value for each node.
func (s *session) read(ctx context.Context, nodes ...*ua.NodeID) ([]*ua.DataValue, error) {
	request := &ua.ReadRequest{TimestampsToReturn: ua.TimestampsToReturnNeither}
	for _, node := range nodes {
		request.NodesToRead = append(request.NodesToRead, valueOf(node))
	}
	response, err := call[*ua.ReadResponse](ctx, s, request)
	if err != nil {
		return nil, err
	}
	if len(response.Results) != len(nodes) {
		return nil, ua.StatusBadUnknownResponse
	}
	return response.Results, nil
}

// describe gives the server's namespaces, whose indexes may change when it restarts, and its product's name.
func (s *session) describe(ctx context.Context) (namespaces []string, product string, err error) {
	values, err := s.read(ctx, ua.NewNumericNodeID(0, id.Server_NamespaceArray), ua.NewNumericNodeID(0, id.Server_ServerStatus_BuildInfo_ProductName))
	if err != nil {
		return nil, "", err
	}
	namespaces, _ = values[0].Value.Value().([]string)
	product, _ = values[1].Value.Value().(string)
	return namespaces, strings.ToValidUTF8(product, ""), nil
}
