package postgres

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrUntranslatable means that a row cannot be read until it has been corrected.
var ErrUntranslatable = errors.New("a row has a character that Postgres cannot convert from the database's encoding to UTF-8")

// characterBytes are in the server's message, in every language.
var characterBytes = regexp.MustCompile(`0x[0-9a-f]{2}(?: 0x[0-9a-f]{2})*`)

// UntranslatableFix says how to rid a table of the character that an error complains of, if it does.
func UntranslatableFix(err error, table string) (fix string, found bool) {
	const untranslatable = "22P05"
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || e.Code != untranslatable {
		return "", false
	}
	bytes := characterBytes.FindString(e.Message)
	character := "E'" + strings.NewReplacer("0x", `\x`, " ", "").Replace(bytes) + "'"
	if single, err := strconv.ParseUint(bytes, 0, 8); err == nil {
		character = fmt.Sprintf("chr(%d)", single) // the log would double a backslash
	}
	return fmt.Sprintf("remove it from each row, as with UPDATE %s SET <column> = replace(<column>, %s, '') WHERE strpos(<column>, %[2]s) > 0;", table, character), true
}
