package bench

import (
	"fmt"
	"strings"

	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
)

// modbusPLC has 2,000 holding registers that change all the time, to be read once a second.
func modbusPLC(t *trial) (server, error) {
	const registers, perRequest = 2000, 125
	plc := serialsim.NewPLC(serialsim.PLCConfig{TCP: true, Changing: true})
	line, err := serialsim.Open("tcp://127.0.0.1:0", plc.Scale)
	if err != nil {
		return server{}, err
	}
	t.atEnd(line.Unplug)
	var channels, fields strings.Builder
	for i := range registers {
		fmt.Fprintf(&channels, "    r%d: {register: %d}\n", i, 40001+i)
		fmt.Fprintf(&fields, "    {address = %d, name = \"r%[1]d\", type = \"UINT16\"},\n", i)
	}
	return server{
		setup: setup{
			Keys:          fmt.Sprintf(modbusKeys, line.Port(), &channels),
			TelegrafInput: fmt.Sprintf(modbusInput, line.Port(), &fields),
		},
		served: func() uint64 { return line.Sent() * perRequest },
	}, nil
}

const modbusKeys = `modbus:
- id: plc
  port: %s
  poll_interval: 1s
  channels:
%s`

const modbusInput = `[[inputs.modbus]]
  name = "plc"
  controller = %q
  interval = "1s"
  configuration_type = "request"
[[inputs.modbus.request]]
  slave_id = 1
  byte_order = "ABCD"
  register = "holding"
  fields = [
%s  ]`
