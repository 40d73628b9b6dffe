// Package slot is the Postgres side of logical replication: the replication
// connection, slots, the publication, acknowledgements and the replay window.
package slot
