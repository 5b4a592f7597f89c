package compact_test

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

type stored struct {
	count  uint16
	wait   time.Duration
	names  []string
	flag   bool
	ratio  float64
	weight message.Decimal
}

func (s *stored) code(codec *compact.Codec) {
	compact.Uint(codec, &s.count)
	compact.Int(codec, &s.wait)
	compact.List(codec, &s.names, compact.Text)
	codec.Bool(&s.flag)
	codec.Float(&s.ratio)
	codec.Decimal(&s.weight)
}

func TestCodecReadsWhatItWroteAndNoticesEveryCut(t *testing.T) {
	want := stored{65535, -time.Hour, []string{"", "Wägung"}, true, 0.1, message.MustDecimal("-12.340")}
	writer := compact.Writer(nil)
	want.code(&writer)
	for size := range len(writer.Data()) + 1 {
		var got stored
		reader := compact.Reader(writer.Data()[:size])
		got.code(&reader)
		if whole := size == len(writer.Data()); whole != reflect.DeepEqual(got, want) || whole == errors.Is(reader.Err(), compact.ErrTruncated) {
			t.Errorf("%d bytes: got %+v, %v", size, got, reader.Err())
		}
	}
}
