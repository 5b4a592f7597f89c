package listener

// stream is a connection's bytes in both directions. None of its methods waits.
type stream struct {
	fd int
	// tls is set once the handshake is done.
	tls *tlsLayer
	// webSocket is set if fd is not the client's own socket, but leads to its relay.
	webSocket *webSocket

	// unsent is what the socket did not take. It counts toward queuedBytes, which all streams share.
	unsent      []byte
	queuedBytes *int
	// written counts the bytes that the socket took.
	written uint64
	// hungUp is set when the peer has closed, and atEOF when we have read all that it sent.
	hungUp, atEOF bool
	// writeClosed means that nothing more can be written.
	writeClosed bool
}

// read takes what has arrived.
func (s *stream) read(into []byte) int {
	if s.tls != nil {
		return s.tls.read(into)
	}
	return s.readSocket(into)
}

func (s *stream) readSocket(into []byte) int {
	n, errno := receive(s.fd, into)
	if n == 0 && !tryAgain(errno) {
		s.atEOF = true
	}
	return n
}

// write sends data, and keeps a copy of what the socket does not take.
func (s *stream) write(data []byte) {
	switch {
	case len(data) == 0:
	case s.tls != nil:
		s.tls.write(data)
	default:
		s.writeRaw(data)
	}
}

func (s *stream) writeRaw(data []byte) {
	if len(s.unsent) == 0 {
		data = data[s.writeSocket(data):]
	}
	if len(data) > 0 {
		s.setUnsent(append(s.unsent, data...))
	}
}

func (s *stream) retryUnsent() { s.setUnsent(s.unsent[s.writeSocket(s.unsent):]) }

// writeSocket returns how much of data is dealt with. After an error that is all of it, and we read
// on: a client may publish and close without waiting.
func (s *stream) writeSocket(data []byte) int {
	if s.writeClosed {
		return len(data)
	}
	n, errno := send(s.fd, data)
	s.written += uint64(n)
	if errno != 0 && !tryAgain(errno) {
		s.writeClosed = true
		return len(data)
	}
	return n
}

func (s *stream) setUnsent(unsent []byte) {
	*s.queuedBytes += len(unsent) - len(s.unsent)
	s.unsent = unsent
	if len(unsent) == 0 {
		s.unsent = nil
	}
}

// arrived is how many of the written bytes the peer's TCP has confirmed.
func (s *stream) arrived() uint64 {
	waiting := undelivered(s.fd)
	if s.webSocket != nil {
		waiting += s.webSocket.undelivered()
	}
	return s.written - min(waiting, s.written)
}

func (s *stream) discardOnClose() {
	discardOnClose(s.fd)
	if s.webSocket != nil {
		control(s.webSocket.client, discardOnClose)
	}
}

func (s *stream) closeWrite() {
	if s.tls != nil {
		_ = s.tls.conn.CloseWrite() // The peer learns of the end from TCP too.
	}
	endWriting(s.fd)
	s.writeClosed = true
}

func (s *stream) close() {
	if s.webSocket != nil {
		s.webSocket.close()
	}
	closeSocket(s.fd)
	s.setUnsent(nil)
}

func (s *stream) proof() transportProof {
	switch {
	case s.tls != nil:
		return transportProof{certifiedName: certifiedName(s.tls.conn.ConnectionState())}
	case s.webSocket != nil:
		return *s.webSocket.proof.Load()
	}
	return transportProof{}
}

// isWritable reports whether what is written now can be expected to leave at once.
func (s *stream) isWritable() bool {
	return !s.writeClosed && len(s.unsent) == 0 && !peerHasClosed(s.fd)
}
