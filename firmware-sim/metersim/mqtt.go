package metersim

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

const keepAliveSeconds = 30

// Broker is where a meter publishes. TLS and the login are optional.
type Broker struct {
	Addr               string
	TLS                *tls.Config
	Username, Password string
}

// Publish sends each reading as JSON to meters/<id>/data at QoS 0, until ctx ends.
func (m *Meter) Publish(ctx context.Context, broker Broker, id string) {
	keepConnected(ctx, func() error {
		return broker.session(ctx, &paho.Connect{ClientID: id}, func(ctx context.Context, client *paho.Client) error {
			return m.stream(ctx, func(reading truth.Reading, number int) error {
				payload := fmt.Appendf(nil, `{"ts":"%v","seq":%d,%q:%v}`, reading.Time, number, truth.MeterChannel, reading.Value)
				return publish(ctx, client, "meters/"+id+"/data", payload)
			})
		})
	})
}

func keepConnected(ctx context.Context, session func() error) {
	for sleep(ctx, Interval/2) {
		_ = session() // However it ended, a device connects again.
	}
}

// session connects with a clean start, and runs work with a context that ends with the connection.
func (b Broker) session(ctx context.Context, login *paho.Connect, work func(context.Context, *paho.Client) error) error {
	conn, err := b.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	client := paho.NewClient(paho.ClientConfig{
		Conn:               packets.NewThreadSafeConn(conn),
		OnClientError:      func(error) { hangUp() },
		OnServerDisconnect: func(*paho.Disconnect) { hangUp() },
	})
	login.CleanStart, login.KeepAlive = true, keepAliveSeconds
	if b.Username != "" {
		login.Username, login.UsernameFlag = b.Username, true
		login.Password, login.PasswordFlag = []byte(b.Password), true
	}
	if _, err := client.Connect(ctx, login); err != nil {
		return err
	}
	err = work(ctx, client)
	_ = conn.Close() // with no goodbye, as when a device is unplugged
	<-client.Done()
	return err
}

func (b Broker) dial(ctx context.Context) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: keepAliveSeconds * time.Second}
	if b.TLS != nil {
		return (&tls.Dialer{NetDialer: dialer, Config: b.TLS}).DialContext(ctx, "tcp", b.Addr)
	}
	return dialer.DialContext(ctx, "tcp", b.Addr)
}

func publish(ctx context.Context, client *paho.Client, topic string, payload []byte) error {
	_, err := client.Publish(ctx, &paho.Publish{Topic: topic, Payload: payload})
	return err
}
