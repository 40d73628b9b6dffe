package testbed

import (
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// Proxy forwards TCP connections to one machine, and fails as a network does.
// A fault lasts until Heal.
type Proxy struct {
	listeners []net.Listener
	roundTrip time.Duration

	mu         sync.Mutex
	changed    *sync.Cond
	links      context.Context // ends all present connections; stays ended while cut
	closeLinks context.CancelFunc
	delay      time.Duration
	blackhole  bool
	// budget, if positive, is the bytes that clients may send before a black hole opens.
	budget int
}

// StartProxy starts a healthy proxy to target, a host:port.
func StartProxy(target string) (*Proxy, error) { return startProxy(0, target) }

// startProxy listens on one port for each target.
func startProxy(roundTrip time.Duration, targets ...string) (*Proxy, error) {
	p := &Proxy{roundTrip: roundTrip}
	p.changed = sync.NewCond(&p.mu)
	p.links, p.closeLinks = context.WithCancel(context.Background())
	for _, target := range targets {
		listener, err := serve(func(client net.Conn) { p.link(client, target) })
		if err != nil {
			p.Stop()
			return nil, err
		}
		p.listeners = append(p.listeners, listener)
	}
	return p, nil
}

// serve handles each connection to a new port on a goroutine of its own.
func serve(handle func(net.Conn)) (net.Listener, error) {
	listener, err := net.Listen("tcp", host()+":0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go handle(client)
		}
	}()
	return listener, nil
}

// Addr returns the host:port to connect to instead of the target.
func (p *Proxy) Addr() string { return p.addrOf(0) }

func (p *Proxy) addrOf(target int) string { return p.listeners[target].Addr().String() }

// Cut closes every connection, and each new one as it arrives.
func (p *Proxy) Cut() { p.change(func() { p.closeLinks() }) }

// Delay adds a latency of d in each direction.
func (p *Proxy) Delay(d time.Duration) { p.change(func() { p.delay = d }) }

// Blackhole lets nothing through, not even the closing of a connection, so each
// end is left half open. What was held back arrives late, after Heal; call Cut
// first to lose it.
func (p *Proxy) Blackhole() { p.change(func() { p.blackhole = true }) }

// BlackholeAfter opens a black hole once clients have sent that many bytes.
func (p *Proxy) BlackholeAfter(bytes int) { p.change(func() { p.budget = bytes }) }

// Blackholed reports whether a black hole is open.
func (p *Proxy) Blackholed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.blackhole
}

// Heal ends all faults.
func (p *Proxy) Heal() {
	p.change(func() {
		p.delay, p.blackhole, p.budget = 0, false, 0
		if p.links.Err() != nil {
			p.links, p.closeLinks = context.WithCancel(context.Background())
		}
	})
}

// Stop closes the proxy and its connections.
func (p *Proxy) Stop() {
	for _, listener := range p.listeners {
		_ = listener.Close() // fails only if stopped before
	}
	p.Cut()
}

func (p *Proxy) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	p.changed.Broadcast()
}

// passable waits out a black hole, and reports whether the link is still whole.
func (p *Proxy) passable(link context.Context) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.blackhole && link.Err() == nil {
		p.changed.Wait()
	}
	return link.Err() == nil
}

func (p *Proxy) link(client net.Conn, target string) {
	defer client.Close()
	p.mu.Lock()
	link, hangUp := context.WithCancel(p.links)
	p.mu.Unlock()
	defer hangUp()
	if !p.passable(link) {
		return
	}
	server, err := new(net.Dialer).DialContext(link, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { p.forward(link, server, io.TeeReader(client, meter{p})); hangUp() }()
	go func() { p.forward(link, client, server); hangUp() }()
	<-link.Done()
}

// meter spends the proxy's budget.
type meter struct{ *Proxy }

func (m meter) Write(sent []byte) (int, error) {
	m.change(func() {
		if m.budget > 0 {
			m.budget -= len(sent)
			m.blackhole = m.blackhole || m.budget <= 0
		}
	})
	return len(sent), nil
}

type packet struct {
	data []byte
	due  time.Time
}

// forward reads ahead of its writes, so that a delay costs latency and not bandwidth.
func (p *Proxy) forward(link context.Context, to io.Writer, from io.Reader) {
	inFlight := make(chan packet, 64)
	go p.receive(link, from, inFlight)
	for packet := range inFlight {
		time.Sleep(time.Until(packet.due))
		if !p.passable(link) {
			return
		}
		if _, err := to.Write(packet.data); err != nil {
			return
		}
	}
}

// receive ends with a last, maybe empty, packet, so that a close meets the same faults as data.
func (p *Proxy) receive(link context.Context, from io.Reader, inFlight chan<- packet) {
	defer close(inFlight)
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		p.mu.Lock()
		due := time.Now().Add(p.roundTrip/2 + p.delay)
		p.mu.Unlock()
		select {
		case inFlight <- packet{data: append([]byte(nil), buf[:n]...), due: due}:
		case <-link.Done():
			return
		}
		if err != nil {
			return
		}
	}
}
