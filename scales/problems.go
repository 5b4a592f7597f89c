package scales

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/port"
)

var (
	errSilent     = errors.New("the scale is silent")
	errGarbled    = errors.New("bytes come, but no good Modbus reply")
	errRefusesMap = errors.New("it refuses the register map")
	errUnreadable = errors.New("bytes come, but no weight")
)

const (
	codeNeedsSetting = "scale_needs_setting"
	codeUnitConflict = "scale_unit_conflict"
)

// explain says why a scale cannot be read, and what to do about it.
func explain(config *Config, err error) message.Problem {
	probe := "Stop the agent and run 'weighbridge probe " + config.Port + "'"
	problem := message.Problem{Code: "scale_port", Text: err.Error()}
	switch {
	case errors.Is(err, errSilent) && config.Modbus != nil:
		problem.Code = "scale_silent"
		problem.Text = strings.Replace(problem.Text, kindScale, config.Kind(), 1)
		problem.NextStep = "Check its power, its unit id and the line's settings, and on RS-485 try A and B swapped. Stop the agent and run 'weighbridge probe " +
			config.Port + " --unit-id 1-247' to see who answers."
	case errors.Is(err, errGarbled):
		problem.Code, problem.NextStep = "scale_unreadable", "Check the baud rate, parity and framing, and that no other unit has its id and no other master uses the line."
	case errors.Is(err, errRefusesMap):
		problem.Code, problem.NextStep = "scale_unreadable", "Check the register numbers: some manuals count from 0. 'weighbridge probe --registers' shows what is there."
	case errors.Is(err, errSilent):
		problem.Code, problem.NextStep = "scale_silent", "Check its power and cable (many need a null-modem one). "+probe+" to find its settings."
	case errors.Is(err, errUnreadable):
		problem.Code, problem.NextStep = "scale_unreadable", "The protocol, baud rate or parity is probably wrong. "+probe+". "+
			"If the first weight came, the scale may need time between requests: set write_gap: 1s."
	case errors.Is(err, port.ErrInUse):
		problem.Code, problem.NextStep = "scale_port_in_use", "Stop the other program, which may be a running agent or ModemManager."
	case errors.Is(err, fs.ErrPermission):
		problem.Code, problem.NextStep = "scale_port_denied", "Add the agent's user to the port's group, usually dialout, and restart it."
	case errors.Is(err, fs.ErrNotExist):
		problem.Code, problem.NextStep = "scale_port_missing", "Plug the adapter in, and use its name under /dev/serial/by-id."
	case config.isTCP():
		problem.NextStep = "Check the device server's address, and that it is in raw TCP server mode with no other client."
	default:
		problem.NextStep = "Check the adapter and its cable, and that the path is a serial port."
	}
	return problem
}

func missingSetting(text string) message.Problem {
	return message.Problem{Code: codeNeedsSetting, Text: text, NextStep: "Add the setting to the scale's config. Until then it reports a fault."}
}

func unitConflict(configured, shown string) message.Problem {
	return message.Problem{
		Code: codeUnitConflict, Text: fmt.Sprintf("the config says unit: %s, but the scale sends %s", configured, shown),
		NextStep: "Switch the scale's unit, or change the setting. Until then its weights are passed on in " + shown + ".",
	}
}

func unreadableLines(raw []byte) message.Problem {
	return message.Problem{
		Code: "scale_unreadable_lines", Text: fmt.Sprintf("the scale sends %.40q in place of a weight", raw),
		NextStep: "Look at its display: it may be overloaded, or in a menu. Until a weight comes it reports a fault.",
	}
}

func settingsIgnored(ignored *port.Mismatch) message.Problem {
	return message.Problem{
		Code: "scale_port_settings", Text: ignored.String(),
		NextStep: "Set the scale and the config to what the port has, or use another port. A Raspberry Pi's mini UART (ttyS0) has no parity; ttyAMA0 has.",
	}
}
