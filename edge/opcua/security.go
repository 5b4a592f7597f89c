package opcua

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gopcua/opcua/ua"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

// Server says where a server is, how to know it, and who we are to it.
type Server struct {
	Endpoint string `yaml:"endpoint"`
	// Security is Encrypt if empty. No other is ever used in its place.
	Security Security `yaml:"security"`
	// Policy is the best of the current ones that the server offers, if empty.
	Policy Policy `yaml:"security_policy"`
	// Fingerprints are those of the certificates that the server may have.
	Fingerprints []Fingerprint `yaml:"server_fingerprint"`
	// CertFile and KeyFile are the application's. Without them, the agent makes its own.
	CertFile settings.Path `yaml:"cert_file"`
	KeyFile  settings.Path `yaml:"key_file"`

	// The user is anonymous, or has a password, or has a certificate.
	User         string          `yaml:"user"`
	Password     settings.Secret `yaml:"password"`
	UserCertFile settings.Path   `yaml:"user_cert_file"`
	UserKeyFile  settings.Path   `yaml:"user_key_file"`
}

// Security says what is done to messages.
type Security string

// The levels of security.
const (
	Encrypt    Security = "encrypt"
	Sign       Security = "sign"
	NoSecurity Security = "none"
)

var modes = map[Security]ua.MessageSecurityMode{
	Encrypt: ua.MessageSecurityModeSignAndEncrypt, Sign: ua.MessageSecurityModeSign, NoSecurity: ua.MessageSecurityModeNone,
}

// plainName lets SignAndEncrypt, sign_and_encrypt and sign-and-encrypt be one word.
func plainName(text string) string {
	return strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(text))
}

// UnmarshalText also takes the specification's names.
func (s *Security) UnmarshalText(text []byte) error {
	*s = Security(strings.TrimPrefix(plainName(string(text)), "signand"))
	if _, known := modes[*s]; !known {
		return fmt.Errorf("%q is not encrypt, sign or none", text)
	}
	return nil
}

// Policy names a set of algorithms, as the end of its URI does.
type Policy string

// currentPolicies has the best first. The retired ones rest on SHA-1, and are used only if named.
var (
	currentPolicies = []Policy{"Aes256_Sha256_RsaPss", "Basic256Sha256", "Aes128_Sha256_RsaOaep"}
	retiredPolicies = []Policy{"Basic256", "Basic128Rsa15"}
)

// UnmarshalText takes any letter case, with or without underscores.
func (p *Policy) UnmarshalText(text []byte) error {
	all := slices.Concat(currentPolicies, retiredPolicies)
	at := slices.IndexFunc(all, func(policy Policy) bool { return plainName(string(policy)) == plainName(string(text)) })
	if at < 0 {
		return fmt.Errorf("%q is not one of %v; for no security, set security: none", text, all)
	}
	*p = all[at]
	return nil
}

func policyOf(endpoint *ua.EndpointDescription) Policy {
	return Policy(strings.TrimPrefix(endpoint.SecurityPolicyURI, ua.SecurityPolicyURIPrefix))
}

// Fingerprint is the SHA-256 of a certificate.
type Fingerprint [sha256.Size]byte

func (f Fingerprint) String() string { return hex.EncodeToString(f[:]) }

// UnmarshalText takes hexadecimal, with or without colons.
func (f *Fingerprint) UnmarshalText(text []byte) error {
	sum, err := hex.DecodeString(strings.NewReplacer(":", "", " ", "").Replace(string(text)))
	if err != nil || len(sum) != len(f) {
		return fmt.Errorf("%q is not a certificate's SHA-256, of 64 hexadecimal digits; 'weighbridge probe ENDPOINT' shows it", text)
	}
	copy(f[:], sum)
	return nil
}

// Validate checks the settings, and that their files can be used.
func (s *Server) Validate() error {
	if s.security() != NoSecurity && len(s.Fingerprints) == 0 && checkEndpoint(s.Endpoint) == nil {
		return errors.New("server_fingerprint: is needed, to know the server from an impostor; 'weighbridge probe ENDPOINT' shows it. " +
			"For a server with no security, set security: none")
	}
	return s.checkLogin()
}

func (s *Server) checkLogin() error {
	switch {
	case s.security() == NoSecurity && (s.Policy != "" || len(s.Fingerprints) > 0):
		return errors.New("security: none cannot honour security_policy or server_fingerprint; remove one or the other")
	case s.User == "" && s.Password != "":
		return errors.New("user: is needed with a password")
	case s.User != "" && s.UserCertFile != "":
		return errors.New("user_cert_file: a user has a password or a certificate, not both")
	}
	if s.CertFile != "" || s.KeyFile != "" {
		if _, err := loadIdentity(s.CertFile, s.KeyFile); err != nil {
			return fmt.Errorf("cert_file: %w", err)
		}
	}
	if s.UserCertFile != "" || s.UserKeyFile != "" {
		if _, err := loadIdentity(s.UserCertFile, s.UserKeyFile); err != nil {
			return fmt.Errorf("user_cert_file: %w", err)
		}
	}
	return checkEndpoint(s.Endpoint)
}

func (s *Server) security() Security { return cmp.Or(s.Security, Encrypt) }

func (s *Server) tokenType() ua.UserTokenType {
	switch {
	case s.User != "":
		return ua.UserTokenTypeUserName
	case s.UserCertFile != "":
		return ua.UserTokenTypeCertificate
	}
	return ua.UserTokenTypeAnonymous
}

var (
	errNoEndpoint   = errors.New("the server does not offer the security that the config asks for")
	errOtherServer  = errors.New("the server's certificate is not the one in the config")
	errLoginKind    = errors.New("the server does not offer this kind of login")
	errOpenPassword = errors.New("the server would take the password unencrypted")
)

// offered finds the server's endpoint with our security, or nil.
func (s *Server) offered(endpoints []*ua.EndpointDescription) *ua.EndpointDescription {
	policies := currentPolicies
	switch {
	case s.security() == NoSecurity:
		policies = []Policy{"None"}
	case s.Policy != "":
		policies = []Policy{s.Policy}
	}
	for _, policy := range policies {
		for _, endpoint := range endpoints {
			if policyOf(endpoint) == policy && endpoint.SecurityMode == modes[s.security()] {
				return endpoint
			}
		}
	}
	return nil
}

// choose checks what the server offers. Anyone on the network could have written that list, so it can
// only narrow what the config allows.
func (s *Server) choose(endpoints []*ua.EndpointDescription) (*ua.EndpointDescription, error) {
	endpoint := s.offered(endpoints)
	if endpoint == nil {
		return nil, fmt.Errorf("%w; it offers %s", errNoEndpoint, describeOffers(endpoints))
	}
	if s.security() != NoSecurity {
		if fingerprint := fingerprintOf(endpoint); !slices.Contains(s.Fingerprints, fingerprint) {
			return nil, fmt.Errorf("%w: its fingerprint is %s", errOtherServer, fingerprint)
		}
	}
	token := s.token(endpoint)
	if token == nil {
		return nil, fmt.Errorf("%w: %s", errLoginKind, strings.TrimPrefix(s.tokenType().String(), "UserTokenType"))
	}
	if s.User != "" && s.security() == Sign && token.SecurityPolicyURI == ua.SecurityPolicyURINone {
		return nil, errOpenPassword
	}
	return endpoint, nil
}

// token is the endpoint's rule for our kind of login, or nil.
func (s *Server) token(endpoint *ua.EndpointDescription) *ua.UserTokenPolicy {
	for _, token := range endpoint.UserIdentityTokens {
		if token.TokenType == s.tokenType() {
			return token
		}
	}
	return nil
}

// leafOf cuts off the issuers' certificates, which may follow a server's own. The library appends to
// certificates, so the result has no room to spare.
func leafOf(chain []byte) []byte {
	parsed, err := x509.ParseCertificates(chain)
	if err != nil || len(parsed) == 0 {
		return slices.Clip(chain)
	}
	return slices.Clip(parsed[0].Raw)
}

func fingerprintOf(endpoint *ua.EndpointDescription) Fingerprint {
	return sha256.Sum256(leafOf(endpoint.ServerCertificate))
}

func describeOffers(endpoints []*ua.EndpointDescription) string {
	var offers []string
	for _, endpoint := range endpoints {
		for security, mode := range modes {
			switch {
			case mode != endpoint.SecurityMode:
			case security == NoSecurity:
				offers = append(offers, string(security))
			default:
				offers = append(offers, fmt.Sprintf("%s with %.40q", security, policyOf(endpoint)))
			}
		}
	}
	slices.Sort(offers)
	return cmp.Or(strings.Join(slices.Compact(offers), ", "), "nothing")
}
