package torture

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// queueSettling is how long a new quorum queue takes to reach the disk. RabbitMQ, killed before
// that, comes back with the queue broken.
const queueSettling = 3 * time.Second

// Brokers are the RabbitMQ nodes that rounds share. A fault of one hits all rounds that use it.
type Brokers struct {
	// plant is the gateways' own. centre is started only for Sites.
	plant, centre broker
	// mqttTLSAddr is where the plant's MQTT plugin takes TLS.
	mqttTLSAddr string
	certs       *servers.Certificates
	scratch     *servers.Scratch
}

// StartBrokers starts what rounds with those features need. Close stops it.
func StartBrokers(ctx context.Context, needed Setup) (*Brokers, error) {
	scratch, err := servers.NewScratch("torture")
	if err != nil {
		return nil, err
	}
	brokers := &Brokers{scratch: scratch}
	if err := brokers.start(ctx, needed); err != nil {
		return nil, errors.Join(err, brokers.Close())
	}
	return brokers, nil
}

func (b *Brokers) start(ctx context.Context, needed Setup) (err error) {
	if b.certs, err = servers.NewCertificates(b.scratch.Dir); err != nil {
		return err
	}
	options := servers.RabbitOptions{TLS: b.certs}
	if needed.has(RabbitMQTT) {
		recommended, err := shippedConfig("rabbitmq/mqtt.conf")
		if err != nil {
			return err
		}
		b.mqttTLSAddr = servers.FreeAddr()
		options.MQTT = true
		options.Config = fmt.Sprintf("%s\nmqtt.listeners.ssl.1 = %s", recommended, b.mqttTLSAddr)
	}
	var starting errgroup.Group
	if needed.has(Sites) {
		options.Plugins = []string{"rabbitmq_shovel", "rabbitmq_shovel_management"}
		starting.Go(func() error { return b.centre.start(ctx, servers.RabbitOptions{TLS: b.certs}) })
	}
	starting.Go(func() error { return b.plant.start(ctx, options) })
	return starting.Wait()
}

// shippedConfig reads one of the broker settings that the manual recommends.
func shippedConfig(name string) (string, error) {
	root, err := servers.ModuleRoot()
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(root, "configs", name))
	return string(text), err
}

func (b *Brokers) keepLogs(dir string) (err error) {
	for name, node := range map[string]*servers.Rabbit{"rabbitmq.log": b.plant.node, "rabbitmq-centre.log": b.centre.node} {
		if node != nil {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(node.Process().Log()), 0o644))
		}
	}
	return err
}

// Close kills the nodes, and removes their data.
func (b *Brokers) Close() (err error) {
	for _, node := range []*servers.Rabbit{b.plant.node, b.centre.node} {
		if node != nil {
			err = errors.Join(err, node.Close())
		}
	}
	return errors.Join(err, b.scratch.Close())
}

// broker is one node, with what keeps its faults away from rounds that cannot bear one just then.
type broker struct {
	node *servers.Rabbit

	// steady is held for reading by whoever needs a working broker, and for writing by a fault.
	steady sync.RWMutex
	// faultEdges goes up at the start and at the end of each fault.
	faultEdges   atomic.Uint64
	lastDeclared atomic.Pointer[time.Time]
}

func (b *broker) start(ctx context.Context, options servers.RabbitOptions) (err error) {
	b.node, err = servers.StartRabbit(ctx, options)
	return err
}

// whileSteady keeps faults away from the broker during work, which must not call it again.
func (b *broker) whileSteady(work func() error) error {
	b.steady.RLock()
	defer b.steady.RUnlock()
	return work()
}

// awaitSteady waits until a fault that is under way has ended.
func (b *broker) awaitSteady() { _ = b.whileSteady(func() error { return nil }) }

// declaring is whileSteady for work that makes queues.
func (b *broker) declaring(work func() error) error {
	return b.whileSteady(func() error {
		defer func() { b.lastDeclared.Store(new(time.Now())) }()
		return work()
	})
}

// suffer runs a fault, once no round needs the broker steady.
func (b *broker) suffer(ctx context.Context, fault func(*servers.Rabbit) error) error {
	b.steady.Lock()
	defer b.steady.Unlock()
	if err := pause(ctx, queueSettling-time.Since(*b.lastDeclared.Load())); err != nil {
		return err
	}
	b.faultEdges.Add(1)
	defer b.faultEdges.Add(1)
	return fault(b.node)
}

func (b *broker) restart(ctx context.Context) error {
	return b.suffer(ctx, func(node *servers.Rabbit) error { return errors.Join(node.Stop(), node.Start(ctx)) })
}

func (b *broker) kill(ctx context.Context) error {
	return b.suffer(ctx, func(node *servers.Rabbit) error {
		node.Kill()
		return node.Start(ctx)
	})
}

// watch returns a function that tells whether the broker has been without a fault since.
func (b *broker) watch() (undisturbed func() bool) {
	before := b.faultEdges.Load()
	return func() bool { return before%2 == 0 && b.faultEdges.Load() == before }
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}
