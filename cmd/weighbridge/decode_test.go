package main

import (
	"bufio"
	"context"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestDecode(t *testing.T) {
	for _, each := range []struct{ flags, input, want, wantErr string }{
		{
			flags: "--protocol mt-sics", input: "S D      8.100 kg\r\nT S      1.000 kg\r\nS +\r\nS S   ",
			want: `{"kind":"weight","value":"8.100","unit":"kg","stable":false,"mode":"net"}
{"kind":"ack","value":null,"unit":"kg","stable":true,"mode":null,"tare":"1.000"}
{"kind":"overload","value":null,"unit":null,"stable":null,"mode":null}
{"kind":"invalid","value":null,"unit":null,"stable":null,"mode":null}
`,
		},
		{
			flags: `--protocol custom --pattern (?P<sign>-?)W(?P<weight>\d+)`, input: "-W0170\n",
			want: `{"kind":"weight","value":"-170","unit":null,"stable":null,"mode":null}` + "\n",
		},
		{flags: "--protocol xk3190", input: "=05.21000", wantErr: "set variant to reversed or forward"},
		{flags: "--protocol sbi --variant new", wantErr: "it has separate-keys"},
		{flags: "--protocol modbus", wantErr: "without their requests"},
	} {
		var out strings.Builder
		command := newDecodeCommand()
		command.SilenceUsage = true
		command.SetArgs(strings.Fields(each.flags))
		command.SetIn(strings.NewReader(each.input))
		command.SetOut(&out)
		command.SetErr(io.Discard)
		err := command.Execute()
		if out.String() != each.want || (err == nil) != (each.wantErr == "") || err != nil && !strings.Contains(err.Error(), each.wantErr) {
			t.Errorf("%s printed %s, with the error %v", each.flags, out.String(), err)
		}
	}
}

func TestDecodeOfALivePortEndsOnASignal(t *testing.T) {
	t.Parallel()
	program := servertest.Build(t, "./cmd/weighbridge")
	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
	defer cancel()
	decode := exec.CommandContext(ctx, program, "decode", "--protocol", "mt-sics")
	port, err := decode.StdinPipe()
	servertest.Must(t, err)
	out, err := decode.StdoutPipe()
	servertest.Must(t, err)
	servertest.Must(t, decode.Start())
	_, err = io.WriteString(port, "S S     12.340 kg\r\n")
	servertest.Must(t, err)
	_, err = bufio.NewReader(out).ReadString('\n')
	servertest.Must(t, err)

	servertest.Must(t, decode.Process.Signal(syscall.SIGTERM))
	if err := decode.Wait(); ctx.Err() != nil {
		t.Errorf("it went on reading, until: %v", err)
	}
}
