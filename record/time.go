package record

const (
	secondsPerDay = 24 * 60 * 60

	// MicrosPerDay converts a Date, which counts days, to a Timestamp.
	MicrosPerDay = secondsPerDay * 1_000_000

	// PostgresEpoch is 2000-01-01 as a Timestamp. The replication protocol counts from there.
	PostgresEpoch = 946_684_800_000_000
)

// Infinite dates and times are published as these days, which every consumer's calendar has.
const (
	EarliestDay = -719_161  // 0001-01-02
	LatestDay   = 2_932_896 // 9999-12-31
)
