package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"

	"pgcdc/record/fault"
)

// secret gives the file's content if there is a file, or else the value. The
// file is read on each use, so that a rotated secret needs no restart.
func secret(value, file string) func() (string, error) {
	return func() (string, error) {
		if file == "" {
			return value, nil
		}
		data, err := readAtMost(file, maxFileSize)
		text := strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n")
		if err == nil && text == "" {
			err = fmt.Errorf("%s is empty", file)
		}
		return text, err
	}
}

func (c Certificates) load() (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CA != "" {
		pem, err := readAtMost(c.CA, maxFileSize)
		if err != nil {
			return nil, err
		}
		settings.RootCAs = x509.NewCertPool()
		if !settings.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fault.Advise(fmt.Errorf("%s holds no certificate", c.CA), "give a PEM file, with a line BEGIN CERTIFICATE")
		}
	}
	if c.Cert == "" {
		return settings, nil
	}
	// Read for each connection, since client certificates are often short-lived.
	settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
		if err != nil {
			return nil, fmt.Errorf("cannot load the client certificate %s and its key %s: %w", c.Cert, c.Key, err)
		}
		return &pair, nil
	}
	_, err := settings.GetClientCertificate(nil)
	return settings, err
}
