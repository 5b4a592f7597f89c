package subscriber

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// stopGrace bounds the last commit, its acknowledgements and the goodbye.
const stopGrace = time.Second

// connection is one network connection to the broker. Each has a fresh paho session, so that no
// command is ever sent again.
type connection struct {
	client *paho.Client
	intake *intake
	// fail ends the connection with a reason.
	fail context.CancelCauseFunc
	// largestPacket is the broker's limit, or 0.
	largestPacket uint32
}

func (c *connection) fits(bytes int) bool {
	const framing = 64
	return c.largestPacket == 0 || int64(bytes)+framing <= int64(c.largestPacket)
}

// refusal is the broker's reason code for turning down or ending a connection.
type refusal byte

func (r refusal) Error() string { return fmt.Sprintf("reason code %#x", byte(r)) }

// serve returns why the connection ended.
func (s *Subscriber) serve(ctx context.Context, number uint64) error {
	transport, err := s.endpoint.Open(ctx)
	if err != nil {
		return err
	}
	life, fail := context.WithCancelCause(context.Background())
	defer fail(link.ErrClosed)
	context.AfterFunc(life, func() { link.Sever(transport) })
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, func() { fail(link.ErrClosed) }) })()

	intake := newIntake(s, number)
	wire := newWire(life, transport, intake, int(s.config.MaxPacketSize))
	c := &connection{fail: fail, intake: intake, client: paho.NewClient(paho.ClientConfig{
		Conn: wire, OnClientError: fail,
		OnServerDisconnect: func(goodbye *paho.Disconnect) { fail(refusal(goodbye.ReasonCode)) },
	})}
	var acknowledger sync.WaitGroup
	defer acknowledger.Wait()
	defer fail(link.ErrClosed)
	acknowledger.Go(func() { fail(intake.acknowledge(life, wire)) })

	accepted, err := s.logIn(ctx, c.client, s.connectPacket())
	if err != nil {
		return err
	}
	began := time.Now()
	s.noteLimits(c, accepted)
	err = s.use(ctx, life, c, accepted.SessionPresent)
	if ctx.Err() != nil || errors.Is(err, errStoodDown) {
		s.leave(life, c)
	}
	fail(err)
	<-c.client.Done()
	s.rivalry.ended(time.Since(began), wire.takenOver.Load())
	if wire.takenOver.Load() {
		return refusal(packets.DisconnectSessionTakenOver)
	}
	return context.Cause(life)
}

// use sets up the session, and returns when ctx or the connection's life ends.
func (s *Subscriber) use(ctx, life context.Context, c *connection, sessionPresent bool) error {
	if !sessionPresent {
		s.noteNewSession()
		c.intake.startAfresh()
	}
	if err := unlessMarkers(s.rivalry.check(ctx, c.client, &s.markers, sessionPresent)); err != nil {
		return err
	}
	if err := s.subscribe(ctx, c.client, sessionPresent); err != nil {
		return err
	}
	s.current.Store(c)
	defer s.current.Store(nil)
	s.problems.Clear(connectionKey, "the MQTT broker is in reach")
	if s.connects.Add(1) == 1 {
		s.log.Info("subscribed", "url", s.config.URL, "topics", s.config.Topics, "session_resumed", sessionPresent)
	}
	if err := unlessMarkers(s.keepCheckpoints(ctx, life, c)); err != nil {
		return err
	}
	select {
	case <-life.Done():
	case <-ctx.Done():
	}
	return nil
}

// unlessMarkers drops the error of a broker that works, but not with markers.
func unlessMarkers(err error) error {
	if errors.Is(err, errNoMarkers) {
		return nil
	}
	return err
}

// leave acknowledges what was taken, and says goodbye. The session is kept whether or not that works.
func (s *Subscriber) leave(life context.Context, c *connection) {
	settledAt := c.intake.finish(life)
	if !s.rivalry.mustStandDown() {
		_ = s.checkpoint(life, c, 0)
	}
	select {
	case <-time.After(time.Until(settledAt)):
	case <-life.Done():
	}
	_ = c.client.Disconnect(&paho.Disconnect{})
}

func (s *Subscriber) logIn(ctx context.Context, client *paho.Client, hello *paho.Connect) (*paho.Connack, error) {
	accepted, err := client.Connect(ctx, hello)
	if err == nil {
		return accepted, nil
	}
	if accepted != nil {
		err = refusal(accepted.ReasonCode)
	}
	return nil, &link.DialError{Stage: link.StageLogin, Address: s.endpoint.Address(), Err: err}
}

// connectPacket names no maximum packet size: the broker would silently discard what is larger.
func (s *Subscriber) connectPacket() *paho.Connect {
	return &paho.Connect{
		ClientID: s.config.ClientID, KeepAlive: uint16(s.config.KeepAlive.Seconds()),
		Username: s.config.Username, UsernameFlag: s.config.Username != "",
		Password: []byte(s.config.Password.Reveal()), PasswordFlag: s.config.Password != "",
		Properties: &paho.ConnectProperties{
			SessionExpiryInterval: new(uint32(s.config.SessionExpiry.Seconds())),
			ReceiveMaximum:        new(uint16(ReceiveMaximum)),
			RequestProblemInfo:    true,
		},
	}
}

func (s *Subscriber) noteLimits(c *connection, accepted *paho.Connack) {
	limits := accepted.Properties
	if limits == nil {
		return
	}
	if limits.MaximumPacketSize != nil {
		c.largestPacket = *limits.MaximumPacketSize
	}
	if limits.SessionExpiryInterval == nil || s.connects.Load() > 0 {
		return
	}
	if granted := time.Duration(*limits.SessionExpiryInterval) * time.Second; granted < s.config.SessionExpiry.Truncate(time.Second) {
		s.log.Warn("the MQTT broker keeps our messages for less time than we asked; on RabbitMQ raise mqtt.max_session_expiry_interval_seconds",
			"granted", granted, "asked", s.config.SessionExpiry)
	}
}

func (s *Subscriber) explain(err error) message.Problem {
	broker := "The MQTT broker at " + s.endpoint.Address()
	code, refused := errors.AsType[refusal](err)
	dial, _ := errors.AsType[*link.DialError](err)
	stall := s.stall.Load()
	loggingIn := dial != nil && dial.Stage == link.StageLogin
	switch {
	case s.rivalry.mustStandDown():
		return message.Problem{
			Code: "subscriber_stood_down",
			Text: "This agent has stopped subscribing, as another client keeps taking its session " + s.config.ClientID +
				" at the MQTT broker " + s.endpoint.Address() + ". Each would get only a part of every device's messages",
			NextStep: "Stop the other agent, or give one of them its own name or mqtt.subscribe.client_id, and topics. Then restart this one.",
		}
	case code == packets.ConnackBadUsernameOrPassword || code == packets.ConnackNotAuthorized:
		return message.Problem{
			Code: "subscriber_login_refused", Text: broker + " refused the login, or a right that we need",
			NextStep: "Check username and password, and that this user may read the topics and write devices/+/cmd.",
		}
	case code == packets.DisconnectSessionTakenOver:
		return message.Problem{
			Code: "subscriber_taken_over", Text: broker + " gave our session to another client with the id " + s.config.ClientID,
			NextStep: "Give each gateway its own name or client_id.",
		}
	case code == packets.ConnackUnsupportedProtocolVersion || (loggingIn && errors.Is(err, io.EOF)):
		return message.Problem{
			Code: "subscriber_no_mqtt5", Text: broker + " turned down our first packet, so it may not speak MQTT 5",
			NextStep: "RabbitMQ needs 3.13 or later, and Mosquitto 1.6. Check too whether the port expects TLS.",
		}
	case dial == nil && stall != nil:
		return stall.problem() // We had stopped reading, and so missed the answers to our pings.
	case refused:
		return message.Problem{
			Code: "subscriber_closed", Text: broker + " ended the connection with " + code.Error(),
			NextStep: "It is retried by itself. If this keeps happening, read the broker's log.",
		}
	}
	return link.ExplainPeer(err, "the MQTT broker", "subscriber")
}
