// Amqp10 starts an order and prints weighings over AMQP 1.0, with nothing of Weighbridge's own. The
// addresses and settings are the same in any AMQP 1.0 client. It needs RabbitMQ 4.
//
// Usage: AMQP_URL=amqp://erp:password@host/ COMMANDS_URL=amqp://commands:password@host/ amqp10 GROUP SITE.GATEWAY.DEVICE ORDER
//
// GROUP has no partitions, and binds WEIGHT_MEASURED and COMMAND_RESULT.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/Azure/go-amqp"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: amqp10 GROUP SITE.GATEWAY.DEVICE ORDER")
	}
	ctx := context.Background()
	if err := startOrder(ctx, os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
	log.Fatal(consume(ctx, os.Args[1]))
}

// connect names the virtual host where RabbitMQ looks for it, in the host name.
func connect(ctx context.Context, variable string) (*amqp.Conn, *amqp.Session, error) {
	address, err := url.Parse(os.Getenv(variable))
	if err != nil {
		return nil, nil, errors.New(variable + " is not a URL")
	}
	vhost := cmp.Or(strings.TrimPrefix(address.Path, "/"), "/")
	conn, err := amqp.Dial(ctx, address.String(), &amqp.ConnOptions{HostName: "vhost:" + vhost})
	if err != nil {
		return nil, nil, err
	}
	session, err := conn.NewSession(ctx, nil)
	return conn, session, err
}

// startOrder sends a command in CloudEvents' binary mode, as Quarkus does.
func startOrder(ctx context.Context, device, order string) error {
	const life = time.Minute
	conn, session, err := connect(ctx, "COMMANDS_URL")
	if err != nil {
		return err
	}
	defer conn.Close()
	sender, err := session.NewSender(ctx, "/exchanges/weighbridge.commands/"+url.PathEscape(device), nil)
	if err != nil {
		return err
	}
	data, err := json.Marshal(map[string]string{"order": order})
	if err != nil {
		return err
	}
	command := amqp.NewMessage(data)
	command.Header = &amqp.MessageHeader{Durable: true, TTL: life}
	command.ApplicationProperties = map[string]any{
		"cloudEvents:specversion": "1.0",
		"cloudEvents:source":      "/erp",
		"cloudEvents:id":          "start-" + order,
		"cloudEvents:type":        "START_ORDER",
		"cloudEvents:expirytime":  time.Now().Add(life).Format(time.RFC3339),
	}
	receipt, err := sender.SendWithReceipt(ctx, command, nil)
	if err != nil {
		return err
	}
	outcome, err := receipt.Wait(ctx)
	if _, accepted := outcome.(*amqp.StateAccepted); err == nil && !accepted {
		return errors.New("RabbitMQ has no queue for that gateway")
	}
	return err
}

func consume(ctx context.Context, group string) error {
	conn, session, err := connect(ctx, "AMQP_URL")
	if err != nil {
		return err
	}
	defer conn.Close()
	receiver, err := session.NewReceiver(ctx, "/queues/weighbridge.group."+group, &amqp.ReceiverOptions{Credit: 32})
	if err != nil {
		return err
	}
	for {
		delivery, err := receiver.Receive(ctx, nil)
		if err != nil {
			return err
		}
		if problem := handle(delivery); problem != nil {
			log.Print("dead-lettering: ", problem)
			err = receiver.RejectMessage(ctx, delivery, nil)
		} else {
			err = receiver.AcceptMessage(ctx, delivery)
		}
		if err != nil {
			return err
		}
	}
}

// handle only prints. A consumer that books a weighing records its source and id in the same
// transaction, and passes over a repeat.
func handle(delivery *amqp.Message) error {
	var event struct {
		ID, Source, Subject, Type string
		Data                      struct {
			// A float would turn 12.340 into 12.34.
			Net                   json.Number
			Unit, Command, Status string
		}
	}
	if err := json.Unmarshal(delivery.GetData(), &event); err != nil {
		return err
	}
	key, _ := delivery.Annotations["x-routing-key"].(string)
	if !sentBy(event.Source, key) {
		return fmt.Errorf("%q is not the gateway of the key %q", event.Source, key)
	}
	switch event.Type {
	case "WEIGHT_MEASURED":
		fmt.Println(event.Source, event.Subject, "weighed", event.Data.Net, event.Data.Unit, "id", event.ID)
	case "COMMAND_RESULT":
		fmt.Printf("command %s: %s\n", event.Data.Command, event.Data.Status)
	}
	return nil
}

// sentBy holds the source against the routing key, which is all that RabbitMQ checks.
func sentBy(source, key string) bool {
	site, rest, _ := strings.Cut(key, ".")
	gateway, _, _ := strings.Cut(rest, ".")
	sender, err := url.PathUnescape("/" + site + "/" + gateway)
	claimed, claimErr := url.PathUnescape(source)
	return err == nil && claimErr == nil && sender == claimed
}
