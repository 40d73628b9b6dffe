package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"pgcdc/record/fault"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/pierrec/lz4/v4"
	"github.com/segmentio/kafka-go/compress"
)

func compressionNamed(name string) (compress.Compression, error) {
	switch name {
	case "", "lz4":
		return compress.Lz4, nil
	case "none":
		return compress.None, nil
	case "gzip":
		return compress.Gzip, nil
	case "snappy":
		return compress.Snappy, nil
	case "zstd":
		return compress.Zstd, nil
	default:
		return 0, fault.Permanent(fmt.Errorf("unknown compression %q", name), "use lz4, none, gzip, snappy or zstd")
	}
}

// appendCompressed appends src to dst. kafka-go pools the compressors that it makes.
func appendCompressed(dst, src []byte, compression compress.Compression) ([]byte, error) {
	switch compression {
	case compress.None:
		return append(dst, src...), nil
	case compress.Lz4:
		return appendLZ4(dst, src)
	default:
		buffer := bytes.NewBuffer(dst)
		return writeAll(compression.Codec().NewWriter(buffer), src, buffer)
	}
}

// writeAll returns the buffer's content once src has gone through a compressor into it.
func writeAll(compressor io.WriteCloser, src []byte, buffer *bytes.Buffer) ([]byte, error) {
	_, err := compressor.Write(src)
	err = errors.Join(err, compressor.Close())
	return buffer.Bytes(), err
}

var (
	lz4Writers = sync.Pool{New: func() any { return lz4.NewWriter(nil) }}
	lz4Options = []lz4.Option{lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)}
)

// appendLZ4 does not use kafka-go's codec, whose 4 MiB blocks make the reader of
// even a small batch set megabytes aside. The batch has its own checksum.
func appendLZ4(dst, src []byte) ([]byte, error) {
	buffer, writer := bytes.NewBuffer(dst), lz4Writers.Get().(*lz4.Writer)
	writer.Reset(buffer)
	defer func() {
		writer.Reset(nil) // or the pool would keep dst alive
		lz4Writers.Put(writer)
	}()
	if err := writer.Apply(lz4Options...); err != nil {
		return nil, err
	}
	return writeAll(writer, src, buffer)
}

// decompress returns the content of src, which is src itself or lies in buffer.
func decompress(buffer *bytes.Buffer, src []byte, compression compress.Compression) ([]byte, error) {
	switch compression {
	case compress.None:
		return src, nil
	case compress.Snappy:
		return decompressSnappy(buffer, src)
	default:
		return decompressStream(buffer, src, compression)
	}
}

// decompressSnappy grows its buffer by steps, since kafka-go's reader would
// allocate whatever a damaged length claims.
func decompressSnappy(buffer *bytes.Buffer, src []byte) ([]byte, error) {
	const maxRatio = 32 // the format's longest copy takes three bytes and gives 64
	buffer.Reset()
	for room := 4 * len(src); ; room *= 2 {
		buffer.Grow(room)
		data, err := xerial.DecodeCapped(buffer.AvailableBuffer(), src)
		if err == nil {
			return data, nil
		}
		if !errors.Is(err, xerial.ErrDstTooSmall) || room >= min(maxRatio*len(src), maxInflated) {
			return nil, fmt.Errorf("%w: %w", errCorrupt, err)
		}
	}
}

func decompressStream(buffer *bytes.Buffer, src []byte, compression compress.Compression) ([]byte, error) {
	codec := compression.Codec()
	if codec == nil {
		return nil, fmt.Errorf("%w: unknown compression %d", errCorrupt, compression)
	}
	reader := codec.NewReader(bytes.NewReader(src))
	buffer.Reset()
	_, err := buffer.ReadFrom(io.LimitReader(reader, maxInflated))
	if err = errors.Join(err, reader.Close()); err != nil {
		return nil, fmt.Errorf("%w: %w", errCorrupt, err)
	}
	return buffer.Bytes(), nil
}
