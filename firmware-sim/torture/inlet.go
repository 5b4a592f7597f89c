package torture

import (
	"context"
	"fmt"

	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/metersim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

const subscribedTopics = `[devices/+/raw, devices/+/status, devices/+/reply, factory/+/log, cbor/+/data, meters/+/data, "spBv1.0/#"]`

// inlet is the way from the MQTT devices to the agent: its own listener, or a broker that it subscribes to.
type inlet struct {
	// login is how devices connect. It leads through deviceLink.
	login      metersim.Broker
	deviceLink *faults.Proxy
	// webLink leads to the agent's WebSocket listener, if it has one.
	webLink *faults.Proxy
	// listenAddr is the agent's listener. Behind another broker it is empty, and the agent connects through subscription.
	listenAddr   string
	subscription *faults.Proxy
	mosquitto    *servers.Mosquitto
	// config is the agent's key mqtt.
	config string
}

func (w *workspace) openInlet(ctx context.Context, vhost servers.Vhost) (in *inlet, err error) {
	in = &inlet{config: "mqtt:\n"}
	var target string
	switch {
	case w.setup.has(Mosquitto):
		target, err = in.startMosquitto(ctx, w)
	case w.setup.has(RabbitMQTT):
		target, err = in.usePlugin(ctx, w, vhost)
	default:
		in.listenAddr = servers.FreeAddr()
		target = in.listenAddr
	}
	if err != nil {
		return nil, err
	}
	if in.deviceLink, err = w.startProxy(target); err != nil {
		return nil, err
	}
	in.login.Addr = in.deviceLink.Addr()
	if in.listenAddr == "" {
		if err := in.subscribeTo(w, target); err != nil {
			return nil, err
		}
	}
	return in, in.listen(w)
}

func (in *inlet) startMosquitto(ctx context.Context, w *workspace) (addr string, err error) {
	recommended, err := shippedConfig("mosquitto/weighbridge.conf")
	if err != nil {
		return "", err
	}
	if in.mosquitto, err = servers.StartMosquitto(ctx, servers.MosquittoOptions{TLS: w.brokers.certs, Config: recommended}); err != nil {
		return "", err
	}
	w.onClose(in.mosquitto.Close)
	w.onClose(func() error { return w.keep("mosquitto.log", in.mosquitto.Process().Log()) })
	if w.setup.has(TLS) {
		return in.mosquitto.TLSAddr, nil
	}
	return in.mosquitto.Addr, nil
}

func (in *inlet) usePlugin(ctx context.Context, w *workspace, vhost servers.Vhost) (addr string, err error) {
	policy, err := shippedConfig("rabbitmq/mqtt-policy.json")
	if err != nil {
		return "", err
	}
	in.login.Username, in.login.Password = vhost.MQTTUser(), servers.AdminPassword
	addr = vhost.MQTTAddr
	if w.setup.has(TLS) {
		addr = w.brokers.mqttTLSAddr
	}
	return addr, vhost.SetPolicy(ctx, "weighbridge-agents", "^mqtt-subscription-weighbridge-", policy)
}

func (in *inlet) subscribeTo(w *workspace, broker string) (err error) {
	if in.subscription, err = w.startProxy(broker); err != nil {
		return err
	}
	url := "mqtt://" + in.subscription.Addr()
	if w.setup.has(TLS) {
		url = "mqtts://" + in.subscription.Addr()
	}
	in.config += fmt.Sprintf("  subscribe: {url: %q, username: %q, password: %q, keep_alive: 2s, topics: %s%s}\n",
		url, in.login.Username, in.login.Password, subscribedTopics, w.trustConfig())
	return nil
}

// listen adds the agent's own listeners.
func (in *inlet) listen(w *workspace) (err error) {
	hasTLS, hasListener := w.setup.has(TLS), in.listenAddr != ""
	certificate := fmt.Sprintf("cert_file: %q, key_file: %q", w.brokers.certs.Server.CertFile, w.brokers.certs.Server.KeyFile)
	switch {
	case hasTLS && hasListener:
		in.config += fmt.Sprintf("  tls: {listen: %q, %s}\n", in.listenAddr, certificate)
	case hasTLS && w.setup.has(WebSocket):
		in.config += fmt.Sprintf("  tls: {%s}\n", certificate)
	case hasListener:
		in.config += fmt.Sprintf("  listen: %q\n", in.listenAddr)
	}
	if hasTLS {
		in.login.TLS = w.brokers.certs.ClientConfig()
	}
	if w.setup.has(WebSocket) {
		addr := servers.FreeAddr()
		in.config += fmt.Sprintf("  websocket: {listen: %q, tls: %v}\n", addr, hasTLS)
		in.webLink, err = w.startProxy(addr)
	}
	return err
}

// deviceLinks are all links on which MQTT devices connect.
func (in *inlet) deviceLinks() []*faults.Proxy {
	if in.webLink == nil {
		return []*faults.Proxy{in.deviceLink}
	}
	return []*faults.Proxy{in.deviceLink, in.webLink}
}

// newPlant makes devices that connect through the inlet.
func (in *inlet) newPlant(config mqttsim.Config, seed uint64) (*mqttsim.Plant, error) {
	config.Seed, config.Version = seed, mqttsim.Mixed
	config.Window, config.TLS = window, in.login.TLS
	if config.WebSocket {
		config.Addr = in.webLink.Addr()
	} else {
		config.Addr, config.BehindBroker = in.login.Addr, in.subscription != nil
		config.Username, config.Password = in.login.Username, in.login.Password
	}
	return mqttsim.New(config)
}
