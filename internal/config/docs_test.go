package config

import (
	"fmt"
	"reflect"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const manualPath = "../../docs/configuration.md"

func keysBelow(t reflect.Type) (keys []key) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return keysBelow(t.Elem())
	case reflect.Struct:
		for _, k := range keysOf(reflect.New(t).Elem()) {
			if k.name != "" {
				keys = append(append(keys, k), keysBelow(k.value.Type())...)
			}
		}
	default:
	}
	return keys
}

func TestTheManualNamesEveryKeyAndChoice(t *testing.T) {
	manual := read(t, manualPath)
	for _, k := range append(Default().flatKeys(), keysBelow(reflect.TypeFor[Table]())...) {
		for _, word := range append(k.choices(), k.name) {
			assert.True(t, regexp.MustCompile("`(\\w+\\.)?"+regexp.QuoteMeta(word)+"(\\.\\w+)?`").MatchString(manual), word)
		}
	}
}

func TestEveryFlagHasHelpAndTheManualsDefault(t *testing.T) {
	manual := read(t, manualPath)
	for _, k := range Default().flatKeys() {
		assert.NotEmpty(t, k.tag.Get("help"), k.name)
		row := regexp.MustCompile(fmt.Sprintf("\n\\| `%s` \\| `(.*?)`", k.name)).FindStringSubmatch(manual)
		if row == nil {
			assert.True(t, k.value.IsZero(), k.name)
			continue
		}
		c, err := loadArgs(t, "--"+k.flag()+"="+row[1])
		require.NoError(t, err)
		assert.Equal(t, Default(), c, k.name)
	}
}

func TestTheManualsExamplesLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, manualPath), -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		assert.NotEqual(t, Default(), mustLoad(t, example[1]))
	}
}
