package check

import (
	"fmt"
	"slices"

	"pgcdc/internal/source/postgres"
	"pgcdc/record"
)

// checkSynchronous finds a synchronous_standby_names that includes pgcdc. That does
// not stop a start, since the pipeline itself waits until the setting is corrected.
func (s *survey) checkSynchronous() {
	standbys := s.server.SynchronousStandbys
	switch {
	case standbys.MatchesByAccident(postgres.ApplicationName):
		fix := "name the replicas there instead of *, by their application_name; or clear the setting if there are none"
		if unlisted := slices.DeleteFunc(slices.Clone(s.server.Replicas), standbys.Lists); len(unlisted) > 0 {
			fix = fmt.Sprintf("ALTER SYSTEM SET synchronous_standby_names = %s;%s   (and add any replica that is down now)", literal(string(standbys.Naming(unlisted))), andReload)
		}
		f := s.add(Error, "synchronous", fmt.Sprintf("synchronous_standby_names is '%s', so pgcdc would stand in for a replica, and waits instead", standbys), fix)
		f.tolerated, f.logged = true, true
	case standbys.Lists(postgres.ApplicationName):
		s.add(Warning, "synchronous", "synchronous_standby_names names pgcdc, so each commit can wait a second for Kafka, and return before any replica has it",
			"take pgcdc off that list, unless this is meant")
	}
}

func (s *survey) checkFailover() {
	server := s.server
	if s.db.ServerVersion < 17 || len(server.Replicas) == 0 {
		return
	}
	if server.SynchronizedSlots == "" {
		const needs = "each standby needs primary_slot_name, sync_replication_slots = on, hot_standby_feedback = on, and a dbname in primary_conninfo"
		fix := needs + "; then run pgcdc check again"
		if server.ReplicaSlots != "" {
			fix = fmt.Sprintf("ALTER SYSTEM SET synchronized_standby_slots = %s;%s   (%s)", literal(server.ReplicaSlots), andReload, needs)
		}
		s.add(Warning, "failover", "the server has standbys and no synchronized_standby_slots, so a failover can lose the slot or undo published changes", fix)
	}
	if !server.SlotFailsOver {
		s.add(Warning, "failover", fmt.Sprintf("slot %s is no failover slot, so the standbys keep no copy of it", s.cfg.Slot()),
			fmt.Sprintf("ALTER_REPLICATION_SLOT %s (FAILOVER true);   (with pgcdc stopped, on a connection with replication=database)", record.Identifier(s.cfg.Slot())))
	}
}
