package sparkplug

import (
	"fmt"
	"strings"
)

const namespace = "spBv1.0"

// verb is what a message does.
type verb uint8

const (
	// verbOfHost is for what host applications send: STATE, NCMD and DCMD.
	verbOfHost verb = iota
	verbBirth
	verbData
	verbDeath
)

var verbs = map[string]verb{"BIRTH": verbBirth, "DATA": verbData, "DEATH": verbDeath, "CMD": verbOfHost}

// address is what a topic says.
type address struct {
	verb verb
	// node is <group>/<node>. device is <group>/<node>/<device>, or the node for its own messages.
	node, device string
}

func (a address) isOfNode() bool { return a.device == a.node }

func parseTopic(topic string) (address, error) {
	levels := strings.Split(topic, "/")
	if len(levels) == 3 && levels[0] == namespace && levels[1] == "STATE" {
		return address{}, nil
	}
	if len(levels) >= 4 && levels[0] == namespace && levels[2] != "" {
		kind := levels[2][0]
		action, known := verbs[levels[2][1:]]
		hasItsLevels := (kind == 'N' && len(levels) == 4) || (kind == 'D' && len(levels) == 5)
		if known && hasItsLevels {
			group := levels[1] + "/"
			return address{action, group + levels[3], group + strings.Join(levels[3:], "/")}, nil
		}
	}
	return address{}, fmt.Errorf("a Sparkplug topic is %s/<group>/<type>/<node>, with /<device> if the type is DBIRTH, DDATA or DDEATH", namespace)
}

// commandTopic is where a node hears its commands.
func commandTopic(node string) string {
	group, name, _ := strings.Cut(node, "/")
	return namespace + "/" + group + "/NCMD/" + name
}
