package subscriber

import (
	"bytes"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// BenchmarkSteadyStream offers 20,000 messages a second for five seconds. The CPU time is this
// process's, so it includes the test's sink and its sender, which writes ready-made bytes.
func BenchmarkSteadyStream(b *testing.B) {
	for name, start := range map[string]func(testing.TB) broker{"Mosquitto": mosquitto, "RabbitMQ with a window of 10": rabbit} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, start(b))
			r.start()
			offerStream(b, r, func() uint64 { return r.Status().Acknowledged + 1 }) // The last is withheld.
			b.ReportMetric(float64(r.disk.Durable())/b.Elapsed().Seconds(), "commits/s")
		})
	}
}

// BenchmarkPahoReceiving shows what the same stream would cost if paho received it. Its handler
// only acknowledges, and stores nothing.
func BenchmarkPahoReceiving(b *testing.B) {
	r := newRig(b, mosquitto(b))
	conn, err := net.Dial("tcp", r.broker.addr)
	servertest.Must(b, err)
	var received atomic.Uint64
	client := paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), EnableManualAcknowledgment: true,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(got paho.PublishReceived) (bool, error) {
			received.Add(1)
			return true, got.Client.Ack(got.Packet)
		}},
	})
	_, err = client.Connect(b.Context(), &paho.Connect{ClientID: "paho", Properties: &paho.ConnectProperties{ReceiveMaximum: new(uint16(ReceiveMaximum))}})
	servertest.Must(b, err)
	defer func() { _ = client.Disconnect(&paho.Disconnect{}) }()
	_, err = client.Subscribe(b.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "devices/+/raw", QoS: 1}}})
	servertest.Must(b, err)
	offerStream(b, r, received.Load)
}

func offerStream(b *testing.B, r *rig, taken func() uint64) {
	const perBurst, bursts, interval = 200, 500, 10 * time.Millisecond
	// RabbitMQ ignores a packet id that is still in flight.
	const distinct = 300
	sender, encoded := rawSender(r, perBurst*distinct)
	size := len(encoded) / distinct
	var before, after syscall.Rusage
	servertest.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	sent, acks := uint64(0), make([]byte, 64<<10)
	for b.Loop() {
		began := time.Now()
		for i := range bursts {
			time.Sleep(time.Until(began.Add(time.Duration(i) * interval)))
			_, err := sender.Write(encoded[i%distinct*size:][:size])
			servertest.Must(b, err)
			if i%10 == 9 {
				_, err = sender.Read(acks)
				servertest.Must(b, err)
				r.disk.mu.Lock()
				r.disk.taken = r.disk.taken[:0]
				r.disk.mu.Unlock()
			}
		}
		sent += perBurst * bursts
		servertest.Eventually(b, "the stream", func() bool { return taken() >= sent })
	}
	servertest.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	cpu := after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()
	b.ReportMetric(float64(cpu)/1000/float64(sent), "cpu-µs/msg")
	b.ReportMetric(float64(sent)/b.Elapsed().Seconds(), "msg/s")
}

func rawSender(r *rig, count int) (conn net.Conn, publishes []byte) {
	conn, err := net.Dial("tcp", r.broker.addr)
	servertest.Must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	_, err = (&packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: "load", CleanStart: true, Properties: &packets.Properties{},
		Username: r.broker.user, UsernameFlag: r.broker.user != "", Password: []byte(r.broker.password), PasswordFlag: r.broker.user != "",
	}).WriteTo(conn)
	servertest.Must(r.t, err)
	_, err = packets.ReadPacket(conn)
	servertest.Must(r.t, err)
	var encoded bytes.Buffer
	for i := range count {
		publish := packets.Publish{
			Topic: "devices/a/raw", QoS: 1, PacketID: uint16(i + 1), Payload: []byte(strings.Repeat("x", 80)), Properties: &packets.Properties{},
		}
		_, err = publish.WriteTo(&encoded)
		servertest.Must(r.t, err)
	}
	return conn, encoded.Bytes()
}
