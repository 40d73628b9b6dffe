// Package check finds what would stop or hurt a pipeline: in its servers, in its
// settings, in its consumers, and in a migration that has not been run yet. It
// changes nothing.
package check
