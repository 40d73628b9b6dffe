//go:build long

package rig

// Long says that large and slow cases run whole.
const Long = true
