package opcua

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// frameHeaderSize covers a frame's kind and its length.
const frameHeaderSize = 8

func appendWords(out []byte, words ...uint32) []byte {
	for _, word := range words {
		out = binary.LittleEndian.AppendUint32(out, word)
	}
	return out
}

// answer reads one frame, whatever it says, and sends one back.
func answer(conn net.Conn, kind string, body []byte) error {
	header := make([]byte, frameHeaderSize)
	if _, err := io.ReadFull(conn, header); err != nil {
		return err
	}
	length := binary.LittleEndian.Uint32(header[len(kind):])
	if _, err := io.CopyN(io.Discard, conn, int64(length)-frameHeaderSize); err != nil {
		return err
	}
	frame := appendWords([]byte(kind), uint32(frameHeaderSize+len(body)))
	_, err := conn.Write(append(frame, body...))
	return err
}

// openWithAHugeArray answers the opening of a channel with a header that announces two billion strings.
func openWithAHugeArray(listener net.Listener) error {
	const (
		policy                 = "http://opcfoundation.org/UA/SecurityPolicy#None"
		channel, sequence      = 1, 1
		request, none          = 1, math.MaxUint32
		openSecureChannelReply = 449<<16 | 1 // a node id in its four-byte form
	)
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := answer(conn, "ACKF", appendWords(nil, 0, 65535, 65535, 0, 0)); err != nil {
		return err
	}
	body := append(appendWords(nil, channel, uint32(len(policy))), policy...)
	body = appendWords(body, none, none, sequence, request, openSecureChannelReply)
	body = append(body, make([]byte, 8+4+4+1)...) // the time, handle, result and diagnostics
	if err := answer(conn, "OPNF", appendWords(body, math.MaxInt32)); err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, conn) // The client may hang up either way.
	return nil
}

// The server keeps the connection open, so TestMain also sees whether a channel that failed to open is cleaned up.
func TestAnArrayLongerThanItsMessageIsRefusedBeforeItIsAllocated(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	servertest.Must(t, err)
	defer listener.Close()
	served := make(chan error, 1)
	go func() { served <- openWithAHugeArray(listener) }()

	_, err = discover(t.Context(), "opc.tcp://"+listener.Addr().String())
	if err == nil || !strings.Contains(err.Error(), "exceeds") {
		t.Errorf("got %v", err)
	}
	servertest.Must(t, <-served)
}
