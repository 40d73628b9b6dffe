package testbed_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
)

func TestRegistryTakesASchema(t *testing.T) {
	testbed.SkipIfShort(t)
	registry, err := testbed.StartRegistry()
	require.NoError(t, err)
	defer registry.Stop()

	response, err := http.Post(registry.URL()+"/subjects/t-value/versions",
		"application/vnd.schemaregistry.v1+json", strings.NewReader(`{"schema": "\"long\""}`))
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.JSONEq(t, `{"id": 1}`, string(body))
}
