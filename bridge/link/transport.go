package link

import (
	"crypto/tls"
	"net"
)

// TCP is the connection's socket, below any TLS. It is only for setting options.
func (c *Conn) TCP() (socket *net.TCPConn, isTCP bool) {
	conn := c.socket.conn
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	socket, isTCP = conn.(*net.TCPConn)
	return socket, isTCP
}
