package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/http"
	"time"

	"github.com/linkedin/goavro/v2"
)

type object = map[string]any

// decoder reads Avro in Confluent's framing: a zero byte, a schema id, the body.
type decoder struct {
	registry string
	codecs   map[uint32]*goavro.Codec
}

func newDecoder(registry string) *decoder { return &decoder{registry, map[uint32]*goavro.Codec{}} }

func (d *decoder) decode(data []byte) (record object, err error) {
	if len(data) < 5 || data[0] != 0 {
		return nil, errors.New("the record is not framed Avro")
	}
	id := binary.BigEndian.Uint32(data[1:])
	if d.codecs[id] == nil {
		if d.codecs[id], err = d.fetch(id); err != nil {
			return nil, fmt.Errorf("schema %d: %w", id, err)
		}
	}
	native, _, err := d.codecs[id].NativeFromBinary(data[5:])
	record, _ = native.(object)
	return record, err
}

func (d *decoder) fetch(id uint32) (*goavro.Codec, error) {
	response, err := http.Get(fmt.Sprintf("%s/schemas/ids/%d", d.registry, id))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	var body struct{ Schema string }
	if err := json.NewDecoder(response.Body).Decode(&body); err != nil {
		return nil, err
	}
	return goavro.NewCodec(body.Schema)
}

// unwrap takes a nullable value out of the one-entry map that goavro puts it in.
func unwrap(value any) any {
	union, _ := value.(object)
	for _, branch := range union {
		return branch
	}
	return value
}

// printable turns into text what JSON has no form for.
func printable(field any) any {
	switch value := unwrap(field).(type) {
	case []any:
		for i, element := range value {
			value[i] = printable(element)
		}
		return value
	case []byte:
		return fmt.Sprintf(`\x%x`, value)
	case *big.Rat:
		decimals, _ := value.FloatPrec()
		return value.FloatString(decimals)
	case time.Time:
		return value.Format(time.RFC3339Nano)
	case time.Duration:
		return value.Microseconds()
	case float64:
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return fmt.Sprint(value)
		}
		return value
	default:
		return value
	}
}
