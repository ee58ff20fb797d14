//go:build e2e

package kube

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Credentials stand for every Secret: a folder with each key that the chart asks for.
type Credentials struct {
	// TLS trusts and presents the one certificate, which is valid for 127.0.0.1.
	TLS *tls.Config
	dir string
}

// The password has what YAML or the collector could take for syntax.
const (
	Token    = "token-of-the-test"
	Username = "gateway"
	Password = `0123 #: {"x"}`
)

// NewCredentials makes a certificate that is its own CA.
func NewCredentials(tb testing.TB) Credentials {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(tb, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(tb, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(tb, err)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})

	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(cert)
	c := Credentials{dir: tb.TempDir(), TLS: &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certDER}, PrivateKey: key}},
		RootCAs:      pool, ClientCAs: pool, ServerName: "127.0.0.1",
	}}
	for name, data := range map[string][]byte{
		"ca.crt": cert, "tls.crt": cert, "tls.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
		"token": []byte(Token + "\n"), "username": []byte(Username), "password": []byte(Password),
	} {
		require.NoError(tb, os.WriteFile(c.File(name), data, 0o600))
	}
	return c
}

// File is the path of a key's value.
func (c Credentials) File(key string) string { return filepath.Join(c.dir, key) }
