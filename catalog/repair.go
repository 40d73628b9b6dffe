package catalog

import "slices"

// Repair is what it takes to make a topic equal its table again.
type Repair struct {
	Reason string `json:"reason"`
	// All asks for a backfill of the entire table, and Leaves for those partitions.
	All    bool     `json:"all,omitempty"`
	Leaves []uint32 `json:"leaves,omitempty"`
	// Prune says that the topic may hold keys that the table does not.
	Prune bool `json:"prune,omitempty"`
}

// Needed reports whether there is anything to do.
func (r Repair) Needed() bool { return r.All || r.Prune || len(r.Leaves) > 0 }

// Everything is the repair that backfills an entire table and prunes its topic.
func Everything(reason string) Repair { return Repair{Reason: reason, All: true, Prune: true} }

// And returns the repair that does both.
func (r Repair) And(other Repair) Repair {
	if other.All || !r.All {
		r.Reason = other.Reason
	}
	r.All, r.Prune = r.All || other.All, r.Prune || other.Prune
	r.Leaves = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Leaves, other.Leaves))))
	if r.All {
		r.Leaves = nil
	}
	return r
}
