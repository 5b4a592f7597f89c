package listener

import (
	"io"
	"net"
	"testing"
)

// FuzzConversation sends any bytes after a CONNECT. The listener must go on serving, and must have
// given everything back once the client has gone.
func FuzzConversation(f *testing.F) {
	for _, h := range []hello{{}, {v5: true}} {
		f.Add(h.v5, true, []byte(h.subscribeTo("#", 2)+h.publish(qos2, 1, "a", "x")+pubrec(1)+pubrel(1)+pubcomp(1)+pingreq))
		f.Add(h.v5, false, []byte(h.subscribeTo("+", 1)+h.publish(qos1, 1, "b", "y")+h.publish(qos1, 2, "full", "")+puback(1)+disconnect))
	}
	r := start(f, Config{})
	r.sink.with(func() { r.sink.countOnly = true })
	r.sink.stall("full")
	f.Fuzz(func(t *testing.T, v5, kept bool, data []byte) {
		r := &rig{Listener: r.Listener, t: t}
		h := hello{id: "a", v5: v5, resume: kept, willTopic: "will"}
		if kept {
			h.properties = keptFor(60)
		}
		c := r.connect(h)
		c.send(string(data))
		check(t, c.conn.(*net.TCPConn).CloseWrite())
		_, _ = io.Copy(io.Discard, c.conn)
		r.connect(hello{id: "a"}).leave()
		r.awaitConnections(0)
		r.inLoop(func(l *loop) {
			left := [...]int{l.sessions.bytes, l.queuedBytes, l.sessions.index.size, l.conns.memory.sharedBytes, l.conns.memory.largeBytes, len(l.wills.waiting)}
			if left != [len(left)]int{} {
				t.Errorf("left over: %v", left)
			}
		})
	})
}
