package input

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// CheckDevice says why a name cannot be that of a device.
func CheckDevice(name string) error {
	if name == message.GatewaySubject {
		return fmt.Errorf("the device name %s stands for the gateway itself; choose another", name)
	}
	return CheckKeyLevel("device name", name, message.MaxDeviceBytes)
}

// CheckKeyLevel checks text that becomes one level of a routing key.
func CheckKeyLevel(what, text string, limit int) error {
	switch {
	case text == "":
		return fmt.Errorf("the %s is empty", what)
	case len(text) > limit || len(message.EscapeLevel(text)) > limit:
		return fmt.Errorf("the %s %.40q is over the limit of %d bytes, in which . * # and %% count as three", what, text, limit)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("the %s %q has a control character or is not UTF-8", what, text)
	}
	return nil
}
