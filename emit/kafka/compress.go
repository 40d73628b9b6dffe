package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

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
		return 0, permanent(fmt.Errorf("unknown compression %q", name), "use lz4, none, gzip, snappy or zstd")
	}
}

// appendCompressed appends src to dst. The libraries pool their compressors.
func appendCompressed(dst, src []byte, compression compress.Compression) ([]byte, error) {
	switch compression {
	case compress.None:
		return append(dst, src...), nil
	case compress.Lz4:
		return appendLZ4(dst, src)
	default:
		buffer := bytes.NewBuffer(dst)
		writer := compression.Codec().NewWriter(buffer)
		_, err := writer.Write(src)
		err = errors.Join(err, writer.Close())
		return buffer.Bytes(), err
	}
}

// appendLZ4 writes the cheapest frame: compressed in place, with no checksum
// beside the batch's own, in blocks small enough that a reader of a small batch
// need not set megabytes aside.
func appendLZ4(dst, src []byte) ([]byte, error) {
	const (
		frameHeader = "\x04\x22\x4d\x18\x60\x40\x82" // magic, independent blocks, 64 KiB, checksum of the two
		blockSize   = 64 << 10
		storedBit   = 1 << 31
	)
	dst = append(dst, frameHeader...)
	for block := range slices.Chunk(src, blockSize) {
		dst = slices.Grow(dst, 4+lz4.CompressBlockBound(len(block)))
		n, err := lz4.CompressBlock(block, dst[len(dst)+4:cap(dst)], nil)
		if err != nil {
			return nil, err
		}
		if n == 0 || n >= len(block) {
			dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(block))|storedBit), block...)
		} else {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(n))[:len(dst)+4+n]
		}
	}
	return binary.LittleEndian.AppendUint32(dst, 0), nil
}

// decompress returns the content of src, which is src itself or lies in buffer.
func decompress(buffer *bytes.Buffer, src []byte, compression compress.Compression) ([]byte, error) {
	if compression == compress.None {
		return src, nil
	}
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
