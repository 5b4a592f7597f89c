package edge_test

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weighbridge-io/weighbridge/edge/payload"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// mostMegabytes is well below what the agent would take if it held all that such a message makes.
const mostMegabytes = 120

const binaryRoutes = `routes:
  - {topic: "cbor/{device}", format: cbor, type: CURVE}
  - {topic: "senml/{device}", format: senml+cbor}
  - {topic: spBv1.0/#, format: sparkplug}`

func joined(count int, item func(int) string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ",")
}

func TestTheLargestMessagesTakeBoundedMemoryAndLargerOnesAreRefused(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]struct {
		topic string
		most  int
		text  func(size int) string
	}{
		"samples that each close a minute": {"devices/a/raw", payload.MaxSamples, func(size int) string {
			return "[" + joined(size, func(i int) string { return fmt.Sprintf(`{"ts":%d,"value":%d}`, 1600000020+60*i, i) }) + "]"
		}},
		"values": {"devices/a/event", tape.MaxValues, func(size int) string {
			return `{"type":"CURVE","points":[` + joined(size-3, func(int) string { return "0" }) + "]}"
		}},
		"CBOR values": {"cbor/a", tape.MaxValues, func(size int) string {
			return "\x9f" + strings.Repeat("\xa0", size-1) + "\xff"
		}},
		"SenML in CBOR under a long base name": {"senml/a", payload.MaxSamples, func(size int) string {
			return "\x9f\xa1\x21\x78\xc8" + strings.Repeat("n", 200) + strings.Repeat("\xa1\x02\x01", size) + "\xff"
		}},
		"Sparkplug samples, compressed": {"spBv1.0/g/NDATA/n", payload.MaxSamples, func(size int) string {
			metric := "\x12\x4d\x0a\x42" + strings.Repeat("n", 66) + "\x69\x00\x00\x00\x00\x00\x00\xf8\x3f"
			var packed bytes.Buffer
			writer, _ := zlib.NewWriterLevel(&packed, zlib.BestSpeed)
			_, _ = writer.Write([]byte(strings.Repeat(metric, size)))
			_ = writer.Close()
			return string(protowire.AppendBytes([]byte("\x22\x12SPBV1.0_COMPRESSED\x2a"), packed.Bytes()))
		}},
		"labels": {"devices/a/raw", payload.MaxLabels, func(size int) string {
			text := strings.Repeat("x", payload.MaxLabelBytes)
			return `{"value":1,` + joined(size, func(i int) string { return fmt.Sprintf(`"l%d":%q`, i, text) }) + "}"
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGateway(t)
			g.uplink, g.mqttKeys = g.vhost.Via(servers.FreeAddr()).URL(), "  limits: {packet_size: 2MiB}"
			g.keys = "reduce: {each: true}\n" + binaryRoutes
			device := connect(t, g.start().mqttAddr, anyone)
			for past := range 2 {
				device.send(limit.topic, limit.text(limit.most+past))
				report := g.awaitReport("an answer", func(*status.Report) bool { return true })
				if report.Input.Invalid != uint64(past) {
					t.Fatalf("%d past the limit: %d invalid", past, report.Input.Invalid)
				}
			}
			if peak, err := g.process.PeakMegabytes(); err != nil || peak > mostMegabytes {
				t.Errorf("the agent took %.0f MB: %v", peak, err)
			}
			g.stop()
		})
	}
}
