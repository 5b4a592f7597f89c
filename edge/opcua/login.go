package opcua

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uapolicy"
	"github.com/gopcua/opcua/uasc"
)

const (
	applicationName = "Weighbridge"
	productURI      = "urn:weighbridge"
	nonceSize       = 32
)

var errUnproven = errors.New("the server did not prove that it owns its certificate")

// login is who we are to one endpoint of a server.
type login struct {
	server   *Server
	endpoint *ua.EndpointDescription
	// application is zero without security, and user unless the user has a certificate.
	application, user identity
}

func newLogin(server *Server, endpoint *ua.EndpointDescription, own *OwnCertificate) (*login, error) {
	l := &login{server: server, endpoint: endpoint}
	var err error
	switch {
	case server.security() == NoSecurity:
	case server.CertFile == "":
		l.application, err = own.get()
	default:
		l.application, err = loadIdentity(server.CertFile, server.KeyFile)
	}
	if err != nil {
		return nil, err
	}
	if server.UserCertFile != "" {
		l.user, err = loadIdentity(server.UserCertFile, server.UserKeyFile)
	}
	return l, err
}

func (l *login) channelConfig() *uasc.Config {
	config := plainChannel()
	config.UserKey = l.user.key
	if l.server.security() == NoSecurity {
		return config
	}
	config.SecurityPolicyURI, config.SecurityMode = l.endpoint.SecurityPolicyURI, l.endpoint.SecurityMode
	config.Certificate, config.LocalKey = slices.Clip(l.application.certificate), l.application.key
	config.RemoteCertificate = leafOf(l.endpoint.ServerCertificate)
	config.Thumbprint = uapolicy.Thumbprint(config.RemoteCertificate)
	return config
}

// applicationURI is the one in our certificate, as servers refuse a client that gives another.
func (l *login) applicationURI() string {
	parsed, err := x509.ParseCertificate(l.application.certificate)
	if err != nil || len(parsed.URIs) == 0 {
		return productURI
	}
	return parsed.URIs[0].String()
}

// start creates a session on an open channel, has the server prove who it is, and only then names the user.
func (l *login) start(ctx context.Context, s *session) error {
	nonce := make([]byte, nonceSize)
	_, _ = rand.Read(nonce) // It never fails.
	created, err := call[*ua.CreateSessionResponse](ctx, s, &ua.CreateSessionRequest{
		ClientDescription: &ua.ApplicationDescription{
			ApplicationURI: l.applicationURI(), ProductURI: productURI,
			ApplicationName: ua.NewLocalizedText(applicationName), ApplicationType: ua.ApplicationTypeClient,
		},
		EndpointURL: l.server.Endpoint, SessionName: applicationName + "-" + rand.Text(),
		ClientNonce: nonce, ClientCertificate: l.application.certificate,
		RequestedSessionTimeout: float64(sessionTimeout.Milliseconds()),
	})
	if err != nil {
		return err
	}
	s.token = created.AuthenticationToken

	secure := s.channel.secure
	secured := l.server.security() != NoSecurity
	// With security, only the certificate whose fingerprint was checked counts.
	certificate := leafOf(created.ServerCertificate)
	if secured {
		certificate = leafOf(l.endpoint.ServerCertificate)
	}
	if err := secure.VerifySessionSignature(certificate, nonce, created.ServerSignature.Signature); err != nil {
		return fmt.Errorf("%w: %w", errUnproven, err)
	}
	signature, algorithm, err := secure.NewSessionSignature(certificate, created.ServerNonce)
	if err != nil {
		return err
	}
	if secured && algorithm == "" {
		return errUnproven // The channel has ended up without security.
	}
	request := &ua.ActivateSessionRequest{
		ClientSignature: &ua.SignatureData{Algorithm: algorithm, Signature: signature},
		LocaleIDs:       []string{"en-us"}, UserTokenSignature: &ua.SignatureData{},
	}
	if err := l.addUser(request, secure, certificate, created.ServerNonce); err != nil {
		return err
	}
	_, err = call[*ua.ActivateSessionResponse](ctx, s, request)
	return err
}

// addUser encrypts the password, or signs with the user's key, for the server's certificate and nonce.
func (l *login) addUser(request *ua.ActivateSessionRequest, secure *uasc.SecureChannel, certificate, nonce []byte) error {
	token := l.server.token(l.endpoint)
	policy := cmp.Or(token.SecurityPolicyURI, l.endpoint.SecurityPolicyURI)
	switch token.TokenType {
	case ua.UserTokenTypeUserName:
		password, algorithm, err := secure.EncryptUserPassword(policy, l.server.Password.Reveal(), certificate, nonce)
		if err != nil {
			return err
		}
		request.UserIdentityToken = ua.NewExtensionObject(&ua.UserNameIdentityToken{
			PolicyID: token.PolicyID, UserName: l.server.User, Password: password, EncryptionAlgorithm: algorithm,
		})
	case ua.UserTokenTypeCertificate:
		signature, algorithm, err := secure.NewUserTokenSignature(policy, certificate, nonce)
		if err != nil {
			return err
		}
		request.UserTokenSignature = &ua.SignatureData{Algorithm: algorithm, Signature: signature}
		request.UserIdentityToken = ua.NewExtensionObject(&ua.X509IdentityToken{PolicyID: token.PolicyID, CertificateData: l.user.certificate})
	default:
		request.UserIdentityToken = ua.NewExtensionObject(&ua.AnonymousIdentityToken{PolicyID: token.PolicyID})
	}
	return nil
}
