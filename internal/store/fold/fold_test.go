package fold

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func contents(t *testing.T, m *Map) map[string]string {
	t.Helper()
	found := map[string]string{}
	require.NoError(t, m.Each(func(key, value []byte) error {
		if _, again := found[string(key)]; again {
			return fmt.Errorf("key %q came twice", key)
		}
		found[string(key)] = string(value)
		return nil
	}))
	return found
}

func TestAgreesWithGosMap(t *testing.T) {
	merges := map[string]func(older, newer []byte) []byte{
		"last":   nil,
		"first":  func(older, _ []byte) []byte { return older },
		"append": func(older, newer []byte) []byte { return append(older, newer...) },
		"scribble": func(older, newer []byte) []byte {
			joined := append(append([]byte{}, newer...), older...)
			clear(older)
			clear(newer)
			return joined
		},
	}
	for name, merge := range merges {
		for _, small := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " small=", small), func(t *testing.T) {
				m := New(merge)
				defer m.Close()
				if small {
					m.memory.maxBytes, m.memory.maxEntries = 2000, 40
				}
				random, want := rand.New(rand.NewPCG(7, 7)), map[string]string{}
				assert.Empty(t, contents(t, m))
				for range 2 {
					putRandom(t, random, m, want)
					require.Equal(t, want, contents(t, m))
				}
				assert.Equal(t, small, len(m.levels) > 1)
			})
		}
	}
}

// putRandom mixes hot keys with cold ones, and a few values that outgrow a buffer.
func putRandom(t *testing.T, random *rand.Rand, m *Map, want map[string]string) {
	t.Helper()
	for i := range 4000 {
		key, value := strings.TrimLeft(fmt.Sprint(random.IntN(1<<random.IntN(14))), "0"), fmt.Sprint(i, ";")
		if i%1000 == 999 {
			value = strings.Repeat(value, random.IntN(2)*bufferSize)
		}
		require.NoError(t, m.Put([]byte(key), []byte(value)))
		if old, ok := want[key]; ok && m.merge != nil {
			value = string(m.merge([]byte(old), []byte(value)))
		}
		want[key] = value
	}
}

func onDisk() *Map {
	m := New(nil)
	m.memory.maxEntries = 0
	return m
}

func TestLeavesNoFilesEvenWhileOpen(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	m := onDisk()
	require.NoError(t, m.Put([]byte("k"), []byte("v")))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, entries)

	stop := errors.New("stop")
	require.ErrorIs(t, m.Each(func(_, _ []byte) error { return stop }), stop)
	assert.Equal(t, map[string]string{"k": "v"}, contents(t, m))
	m.Close()
	require.ErrorIs(t, m.Put(nil, nil), errClosed)
}

func TestALostPutFailsTheRead(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	m := onDisk()
	defer m.Close()
	require.ErrorContains(t, m.Put(nil, nil), "fix: set TMPDIR")
	require.ErrorIs(t, m.Each(func(_, _ []byte) error { return nil }), os.ErrNotExist)
}

func BenchmarkFold(b *testing.B) {
	for _, c := range []struct{ keys, size int }{{20_000_000, 16}, {24, 32 << 20}} {
		b.Run(fmt.Sprintf("%dx%dB", c.keys, c.size), func(b *testing.B) {
			b.ReportAllocs()
			key, value := make([]byte, 8), make([]byte, c.size)
			for b.Loop() {
				m, seen := New(nil), 0
				for i := range uint64(c.keys) {
					binary.BigEndian.PutUint64(key, i)
					if err := m.Put(key, value); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(c.keys)/b.Elapsed().Seconds(), "puts/s")
				require.NoError(b, m.Each(func(_, _ []byte) error { seen++; return nil }))
				require.Equal(b, c.keys, seen)
				b.ReportMetric(liveMB()-float64(c.size)/1e6, "heap-MB")
				m.Close()
			}
		})
	}
}

func liveMB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}
