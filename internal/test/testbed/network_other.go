//go:build !linux

package testbed

import "errors"

// EnterPrivateNetwork fails: only Linux has network namespaces.
func EnterPrivateNetwork(func() error) error {
	return errors.New("the production profile needs a network namespace\n  fix: run this on Linux")
}
