package testbed

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgproto3"
)

// Gate is a proxy before an encrypted Postgres that holds copies between chunks.
// A chunk is a transaction that reads rows of a table and writes a logical message.
// The gate holds back the answer to its COMMIT, so the chunk is published, no lock
// is left, and the copy cannot go on.
type Gate struct {
	listener net.Listener

	mu      sync.Mutex
	changed *sync.Cond
	allowed int
	chunks  map[uint32]int // by table, since the last Allow
	holding int
}

// StartGate starts a gate that holds each table's copy after its first chunk.
func (p *Postgres) StartGate() (*Gate, error) {
	// With the server's own certificate, SCRAM's channel binding still holds.
	pair, err := tls.LoadX509KeyPair(p.certificates.ServerCert, p.certificates.ServerKey)
	if err != nil {
		return nil, err
	}
	g := &Gate{allowed: 1, chunks: map[uint32]int{}}
	g.changed = sync.NewCond(&g.mu)
	g.listener, err = serve(func(client net.Conn) { g.link(client, p.addr, pair) })
	return g, err
}

// Addr returns the host:port to connect to instead of the server.
func (g *Gate) Addr() string { return g.listener.Addr().String() }

// Allow lets go of the copies that are held, and holds each table's after that
// many further chunks.
func (g *Gate) Allow(chunks int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.allowed, g.chunks, g.holding = chunks, map[uint32]int{}, 0
	g.changed.Broadcast()
}

// Open holds nothing any more.
func (g *Gate) Open() { g.Allow(1 << 30) }

// Holding is the number of chunks that have been held since the last Allow.
func (g *Gate) Holding() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.holding
}

// Stop takes no more connections.
func (g *Gate) Stop() {
	g.Open()
	_ = g.listener.Close() // fails only if stopped before
}

func (g *Gate) pass(table uint32) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.chunks[table]++
	if g.chunks[table] >= g.allowed {
		g.holding++
		g.changed.Wait()
	}
}

func (g *Gate) link(client net.Conn, target string, pair tls.Certificate) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	// Both ends must agree to TLS: the client in eight bytes, the server in one.
	if _, err := io.CopyN(server, client, 8); err != nil {
		return
	}
	if _, err := io.CopyN(client, server, 1); err != nil {
		return
	}
	toClient := tls.Server(client, &tls.Config{Certificates: []tls.Certificate{pair}})
	toServer := tls.Client(server, &tls.Config{InsecureSkipVerify: true})
	seen := &transaction{}
	go func() {
		_, _ = io.Copy(toServer, io.TeeReader(toClient, seen)) // either end has hung up
		_ = server.Close()
	}()
	g.relay(bufio.NewWriter(toClient), bufio.NewReader(toServer), seen)
}

// relay passes on the server's messages, until either end hangs up.
func (g *Gate) relay(client *bufio.Writer, server *bufio.Reader, seen *transaction) {
	for {
		header, err := server.Peek(5)
		if err != nil {
			return
		}
		message := make([]byte, 1+binary.BigEndian.Uint32(header[1:]))
		if _, err := io.ReadFull(server, message); err != nil {
			return
		}
		if table := seen.note(message[0], message[5:]); table != 0 {
			g.pass(table)
		}
		_, _ = client.Write(message) // Flush reports its error
		if server.Buffered() < len(header) && client.Flush() != nil {
			return
		}
	}
}

// transaction is what a connection has shown of its open one.
type transaction struct {
	table     uint32
	watermark atomic.Bool
}

// Write looks in a request for the prefix of watermarks, as a parameter after its length.
func (t *transaction) Write(request []byte) (int, error) {
	if bytes.Contains(request, []byte("\x00\x00\x00\x05pgcdc")) {
		t.watermark.Store(true)
	}
	return len(request), nil
}

// note takes a message of the server's, and returns the table of a chunk that has just committed, or 0.
func (t *transaction) note(kind byte, body []byte) (table uint32) {
	const firstUserOID = 16384
	var description pgproto3.RowDescription
	switch {
	case kind == 'T' && description.Decode(body) == nil && len(description.Fields) > 0 && description.Fields[0].TableOID >= firstUserOID:
		t.table = description.Fields[0].TableOID
	case kind == 'C' && bytes.HasPrefix(body, []byte("COMMIT")) && t.watermark.Load():
		return t.table
	case kind == 'Z' && body[0] == 'I':
		t.table = 0
		t.watermark.Store(false)
	}
	return 0
}
