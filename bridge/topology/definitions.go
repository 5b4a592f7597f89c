package topology

import amqp "github.com/rabbitmq/amqp091-go"

// Definitions is a topology in the form that `rabbitmqctl import_definitions` reads.
type Definitions struct {
	Vhosts    []VhostDefinition    `json:"vhosts"`
	Exchanges []ResourceDefinition `json:"exchanges"`
	Queues    []ResourceDefinition `json:"queues"`
	Bindings  []BindingDefinition  `json:"bindings"`
	Policies  []Policy             `json:"policies"`
	// Parameters has a site's shovels. The caller adds them, as they hold a password.
	Parameters []Shovel `json:"parameters,omitempty"`
}

// VhostDefinition is a virtual host.
type VhostDefinition struct {
	Name string `json:"name"`
}

// ResourceDefinition is an exchange, or a queue if it has no Type.
type ResourceDefinition struct {
	Vhost      string     `json:"vhost"`
	Name       string     `json:"name"`
	Type       string     `json:"type,omitempty"`
	Durable    bool       `json:"durable"`
	AutoDelete bool       `json:"auto_delete"`
	Arguments  amqp.Table `json:"arguments"`
}

// BindingDefinition is a binding, also as the management API lists it.
type BindingDefinition struct {
	Vhost           string     `json:"vhost"`
	Source          string     `json:"source"`
	Destination     string     `json:"destination"`
	DestinationType string     `json:"destination_type"`
	RoutingKey      string     `json:"routing_key"`
	Arguments       amqp.Table `json:"arguments"`
}

// Binding converts back.
func (d BindingDefinition) Binding() Binding {
	return Binding{
		Source: d.Source, Destination: d.Destination, ToExchange: d.DestinationType == "exchange",
		Key: d.RoutingKey, Arguments: d.Arguments,
	}
}

// Definitions gives the whole topology for one virtual host.
func (c Config) Definitions(vhost string) Definitions {
	plan := c.Plan()
	all := Definitions{Vhosts: []VhostDefinition{{vhost}}, Policies: []Policy{}}
	for _, exchange := range plan.Exchanges {
		all.Exchanges = append(all.Exchanges, ResourceDefinition{
			Vhost: vhost, Name: exchange.Name, Type: exchange.Kind, Durable: true, Arguments: orEmpty(exchange.Arguments),
		})
	}
	for _, queue := range plan.Queues {
		all.Queues = append(all.Queues, ResourceDefinition{Vhost: vhost, Name: queue.Name, Durable: true, Arguments: queue.Arguments})
	}
	for _, binding := range plan.Bindings {
		kind := "queue"
		if binding.ToExchange {
			kind = "exchange"
		}
		all.Bindings = append(all.Bindings, BindingDefinition{
			Vhost: vhost, Source: binding.Source, Destination: binding.Destination, DestinationType: kind,
			RoutingKey: binding.Key, Arguments: orEmpty(binding.Arguments),
		})
	}
	if c.Archive != (Archive{}) {
		policy := c.Archive.Policy()
		policy.Vhost = vhost
		all.Policies = append(all.Policies, policy)
	}
	return all
}

// orEmpty keeps null out of the JSON, which RabbitMQ would refuse.
func orEmpty(arguments amqp.Table) amqp.Table {
	if arguments == nil {
		return amqp.Table{}
	}
	return arguments
}
