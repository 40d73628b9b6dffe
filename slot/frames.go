package slot

import (
	"encoding/binary"
	"errors"
	"log/slog"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"pgcdc/record"
)

// maxFrameBytes is past anything that Postgres can allocate.
const maxFrameBytes = 1<<30 + 1<<20

var (
	errEnded     = errors.New("the server ended it")
	errMalformed = errors.New("the server sent a malformed frame")
)

// scanner finds complete frames, and handles those that are not for the caller.
// It serves the walsender's connection or that of the ranges, and learns which from the frames.
type scanner struct {
	stream    *Stream
	backlog   bool
	walsender walsenderProgress
	ranges    rangeProgress
}

type walsenderProgress struct {
	// started says that it has answered START_REPLICATION, and sending that it has sent more than keepalives.
	started, sending bool
	// commitTime is that of the transaction being sent, and sendTime that of the last message, on the server's clock.
	commitTime, sendTime uint64
}

type rangeProgress struct {
	// reached is the last position that a row has given.
	reached  record.LSN
	rowBytes int
	// answered says that the server is ready for more.
	answered bool
}

// frames returns the length of the complete frames in data, and the size of the
// next one if its header has arrived.
func (sc *scanner) frames(data []byte) (complete, next int, err error) {
	for len(data)-complete >= headerBytes {
		size := frameSize(data[complete:])
		switch {
		case size < headerBytes || size > maxFrameBytes:
			return 0, 0, errMalformed
		case size > len(data)-complete:
			return complete, size, nil
		}
		if err := sc.frame(data[complete : complete+size]); err != nil {
			return 0, 0, err
		}
		complete += size
	}
	return complete, 0, nil
}

func (sc *scanner) frame(frame []byte) error {
	switch frame[0] {
	case 'd':
		return sc.copyData(frame)
	case 'W':
		if sc.walsender.started {
			return errMalformed
		}
		sc.walsender.started = true
		close(sc.stream.started)
	case 'D':
		return sc.dataRow(frame)
	case 'Z':
		sc.ranges.answered = true
	case 'c', 'C':
		if sc.walsender.started {
			return errEnded
		}
	case 'E', 'N':
		var response pgproto3.ErrorResponse
		if err := response.Decode(frame[headerBytes:]); err != nil {
			return err
		}
		if frame[0] == 'E' {
			return pgconn.ErrorResponseToPgError(&response)
		}
		slog.Warn("Postgres says", "notice", response.Message, "detail", response.Detail)
	}
	return nil
}

func (sc *scanner) copyData(frame []byte) error {
	const beginBytes, commitTimeAt, sendTimeAt = 21, walDataBytes + 9, walDataBytes - 8
	switch {
	case len(frame) > walDataBytes && frame[headerBytes] == 'w':
		sc.walsender.sending = true
		if frame[walDataBytes] == 'B' && len(frame) == walDataBytes+beginBytes {
			sc.walsender.commitTime = binary.BigEndian.Uint64(frame[commitTimeAt:])
		}
		sc.walsender.sendTime = binary.BigEndian.Uint64(frame[sendTimeAt:])
		sc.backlog = int64(sc.walsender.sendTime-sc.walsender.commitTime) > backlogAge.Microseconds()
	case len(frame) == keepaliveBytes && frame[headerBytes] == 'k':
		sc.backlog = false
		lsn, _, _ := contents(frame)
		sc.stream.skipped.Store(uint64(lsn))
		if wantsAnswer := frame[keepaliveBytes-1] != 0; wantsAnswer {
			sc.stream.requestReport(false)
		}
	default:
		return errMalformed
	}
	return nil
}

// dataRow takes a row of a range. One without a message is a position, as a keepalive is.
func (sc *scanner) dataRow(frame []byte) error {
	if len(frame) < dataRowBytes {
		return errMalformed
	}
	sc.ranges.rowBytes += len(frame)
	if sc.backlog = len(frame) > dataRowBytes; !sc.backlog {
		sc.ranges.reached, _, _ = contents(frame)
	}
	return nil
}
