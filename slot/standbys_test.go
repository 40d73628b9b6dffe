package slot

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStandbys(t *testing.T) {
	for names, want := range map[Standbys]bool{
		``: false, `east`: false, `"a, *"`: false, `"a*"`: false, `*, pgcdc`: false, `FIRST 1 ("PgCdc",*)`: false,
		`*`: true, `"*"`: true, `ANY 1(east,*)`: true, `2 (pgcdc2, *)`: true,
	} {
		assert.Equal(t, want, names.MatchesByAccident("pgcdc"), names)
	}
	assert.Equal(t, Standbys(`ANY 2 (east, "a""b", "c")`), Standbys(`ANY 2 (east, *)`).Naming([]string{`a"b`, "c"}))
}
