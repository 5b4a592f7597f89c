package settings

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// ClientTLS says whom to trust and who we are. Its zero value trusts the system's authorities.
type ClientTLS struct {
	CAFile     Path   `yaml:"ca_file"`
	CertFile   Path   `yaml:"cert_file"`
	KeyFile    Path   `yaml:"key_file"`
	ServerName string `yaml:"server_name"`
}

// Validate checks that the files can be used.
func (c ClientTLS) Validate() error {
	_, err := c.Build()
	return err
}

// Build reads the files afresh, so that a renewed certificate is used at the next connection.
func (c ClientTLS) Build() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.ServerName}
	if c.CAFile != "" {
		var err error
		config.RootCAs, err = LoadAuthorities(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
	}
	if (c.CertFile == "") != (c.KeyFile == "") {
		return nil, errors.New("cert_file: a client certificate needs both cert_file and key_file")
	}
	if c.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(string(c.CertFile), string(c.KeyFile))
		if err != nil {
			return nil, fmt.Errorf("cert_file: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// LoadAuthorities reads a file of PEM certificates.
func LoadAuthorities(path Path) (*x509.CertPool, error) {
	pem, err := readBounded(string(path))
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}
