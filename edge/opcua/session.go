package opcua

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/gopcua/opcua"
	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uasc"
	"golang.org/x/sys/unix"
)

const (
	applicationName = "Weighbridge"
	productURI      = "urn:weighbridge"
	// requestPatience bounds each request but Publish, and closePatience the goodbye.
	requestPatience = 15 * time.Second
	closePatience   = time.Second
	// sessionTimeout is how soon a server frees what a killed agent left. Small PLCs have few sessions.
	sessionTimeout = time.Minute
)

// session is one logged-in connection. The library's own reconnecting and publishing are not used: after
// any failure we start afresh, which is also what a restarted server needs.
type session struct {
	client *opcua.Client
}

// dial opens a secure channel. The library's handshake ignores cancellation, so that shuts its socket down.
func dial(ctx context.Context, endpoint string, options ...opcua.Option) (*opcua.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
	defer cancel()
	release := func() {}
	defer func() { release() }()
	watch := func(_, _ string, socket syscall.RawConn) error {
		stop := context.AfterFunc(ctx, func() {
			_ = socket.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) }) // It may be closed already.
		})
		release = func() { stop() }
		return nil
	}
	limits := *uacp.DefaultClientACK
	options = append(options,
		opcua.Dialer(&uacp.Dialer{Dialer: &net.Dialer{Control: watch}, ClientACK: &limits}),
		opcua.RequestTimeout(sessionTimeout), opcua.AutoReconnect(false))
	client, err := opcua.NewClient(endpoint, options...)
	if err != nil {
		return nil, err
	}
	return client, client.Dial(ctx)
}

// discover asks what a server offers. That needs no security, and sends nothing about us.
func discover(ctx context.Context, endpoint string) ([]*ua.EndpointDescription, error) {
	client, err := dial(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	s := &session{client}
	defer s.close(ctx)
	offers, err := call[*ua.GetEndpointsResponse](ctx, s, &ua.GetEndpointsRequest{EndpointURL: endpoint})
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
	options, login, err := server.credentials(endpoint, own)
	if err != nil {
		return nil, err
	}
	client, err := dial(ctx, server.Endpoint, options...)
	if err != nil && server.security() != NoSecurity && ctx.Err() == nil {
		return nil, fmt.Errorf("%w: %w", errChannelRefused, err)
	}
	if err != nil {
		return nil, err
	}
	s := &session{client}
	if err := s.logIn(ctx, endpoint, login); err != nil {
		s.close(ctx)
		return nil, err
	}
	return s, nil
}

var (
	errChannelRefused = errors.New("the server refused the secure connection")
	errUnproven       = errors.New("the server did not prove that it owns its certificate")
)

// credentials gives the options for the secure channel, and the login for the session.
func (s *Server) credentials(endpoint *ua.EndpointDescription, own *OwnCertificate) ([]opcua.Option, *uasc.SessionConfig, error) {
	options := []opcua.Option{opcua.SecurityFromEndpoint(endpoint, s.tokenType())}
	login := opcua.DefaultSessionConfig()
	login.SessionName, login.SessionTimeout = applicationName+"-"+rand.Text(), sessionTimeout
	login.ClientDescription.ApplicationName = ua.NewLocalizedText(applicationName)
	login.ClientDescription.ApplicationURI, login.ClientDescription.ProductURI = productURI, productURI
	if s.security() != NoSecurity {
		application, err := s.application(own)
		if err != nil {
			return nil, nil, err
		}
		options = append(options, opcua.Certificate(application.certificate), opcua.PrivateKey(application.key))
		// Servers refuse a client whose URI is not the one in its certificate.
		if parsed, err := x509.ParseCertificate(application.certificate); err == nil && len(parsed.URIs) > 0 {
			login.ClientDescription.ApplicationURI = parsed.URIs[0].String()
		}
	}
	token := s.token(endpoint)
	login.AuthPolicyURI = cmp.Or(token.SecurityPolicyURI, endpoint.SecurityPolicyURI)
	switch token.TokenType {
	case ua.UserTokenTypeUserName:
		login.UserIdentityToken = &ua.UserNameIdentityToken{PolicyID: token.PolicyID, UserName: s.User}
		login.AuthPassword = s.Password.Reveal()
	case ua.UserTokenTypeCertificate:
		user, err := loadIdentity(s.UserCertFile, s.UserKeyFile)
		if err != nil {
			return nil, nil, err
		}
		login.UserIdentityToken = &ua.X509IdentityToken{PolicyID: token.PolicyID, CertificateData: user.certificate}
		options = append(options, opcua.AuthPrivateKey(user.key))
	default:
		login.UserIdentityToken = &ua.AnonymousIdentityToken{PolicyID: token.PolicyID}
	}
	return options, login, nil
}

func (s *Server) application(own *OwnCertificate) (identity, error) {
	if s.CertFile == "" {
		return own.get()
	}
	return loadIdentity(s.CertFile, s.KeyFile)
}

// logIn does what the library's Connect does, but for two gaps in its checks: it takes the policy from the
// server's reply, and it reports a wrong signature by giving no session.
func (s *session) logIn(ctx context.Context, endpoint *ua.EndpointDescription, config *uasc.SessionConfig) error {
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
	defer cancel()
	_, algorithm, err := s.client.SecureChannel().NewSessionSignature(endpoint.ServerCertificate, nil)
	if err != nil {
		return err
	}
	if algorithm == "" && endpoint.SecurityMode != ua.MessageSecurityModeNone {
		return errUnproven
	}
	created, err := s.client.CreateSession(ctx, config)
	if err != nil {
		return err
	}
	if created == nil {
		return errUnproven
	}
	return s.client.ActivateSession(ctx, created)
}

func (s *session) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closePatience)
	defer cancel()
	_ = s.client.Close(ctx) // It never fails, and a server that missed it frees the session by itself.
}

// call sends one request, and waits for requestPatience unless ctx has a deadline.
func call[Response ua.Response](ctx context.Context, s *session, request ua.Request) (response Response, err error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestPatience)
		defer cancel()
	}
	err = s.client.Send(ctx, request, func(answer ua.Response) error {
		var expected bool
		response, expected = answer.(Response)
		if !expected {
			return fmt.Errorf("the server answered with a %T", answer)
		}
		return nil
	})
	return response, err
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
