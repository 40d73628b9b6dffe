package engine

import (
	"context"

	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/slot"
)

// FindGap fails if the slot cannot carry on from where the state has the topics.
// It changes nothing.
func FindGap(ctx context.Context, db *postgres.DB, conn *slot.Conn, name string, info slot.Info, st *state.State) error {
	source, server := st.Source, conn.Server
	switch {
	case !st.Exists() && info.Exists:
		return gapf("slot %s exists, but Kafka has no state for it, so it is unknown what was published", name)
	case !st.Exists():
		return nil
	case source.System != server.System || source.Database != server.Database:
		return gapf("the topics come from database %q of server %s, and this is database %q of server %s",
			source.Database, source.System, server.Database, server.System)
	case source.Starting:
		return nil
	case !info.Exists:
		return gapf("slot %s is missing, and with it the changes after %s; it was dropped, or this server is a clone or a promoted standby",
			name, st.Checkpoint.Resume().Commit)
	case info.Invalidated:
		return gapf("Postgres has invalidated slot %s, and removed the WAL after %s; see max_slot_wal_keep_size and, from Postgres 18 on, idle_replication_slot_timeout",
			name, st.Checkpoint.Resume().Commit)
	}
	exists, err := slot.Publication(db.Publication).Check(ctx, db)
	if err != nil {
		return err
	}
	if !exists {
		return gapf("publication %s is missing, so the slot cannot be read past the point where it was dropped", db.Publication)
	}
	if info.Active {
		return nil // its holder has checked the rest, and has moved on since the state was read
	}
	shared, err := conn.SharedUntil(ctx, source.Timeline)
	if err != nil {
		return err
	}
	if next := st.Checkpoint.Next.Commit; shared < next {
		return gapf("the topics reach %s on timeline %d, and this server's history, on timeline %d, has that only up to %s; "+
			"a failover or restore has undone published changes", next, source.Timeline, server.Timeline, shared)
	}
	return nil
}

// SlotAhead fails if the slot starts past the state, which must have been read
// after the slot was.
func SlotAhead(name string, info slot.Info, st *state.State) error {
	if resume := st.Checkpoint.Resume().Commit; info.Confirmed > resume {
		return gapf("the topics end at %s, and slot %s starts at %s; it was replaced, or another client has read it", resume, name, info.Confirmed)
	}
	return nil
}
