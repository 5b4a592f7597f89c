package buffer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
)

// BenchmarkCommit reports what reaches the block device, the file system's journal included. Run it
// with -benchtime 5000x, so that the ring comes round several times.
func BenchmarkCommit(b *testing.B) {
	for _, load := range []struct {
		name                  string
		devices, fingerprints int
		parcels               int
		interval              time.Duration
		uplink                bool
	}{
		{"20000 samples a second", 200, 200, 40, 200 * time.Millisecond, true},
		{"20000 samples a second in an outage", 200, 200, 40, 200 * time.Millisecond, false},
		{"slow sensors", 32, 10, 17, 250 * time.Millisecond, true},
		{"one in flight", 20, 10, 1, 10 * time.Millisecond, true},
		{"one in flight in an outage", 20, 10, 1, 10 * time.Millisecond, false},
	} {
		b.Run(load.name, func(b *testing.B) {
			r, disk := onDisk(b, 512<<20, Options{})
			random := rand.NewChaCha8([32]byte{})
			state, fingerprints := make([]byte, 125), make([]byte, load.fingerprints)
			parcel := message.Parcel{Exchange: live, Type: message.TypeLiveValue, ContentType: message.ContentType, Key: "plant1.gw1.scale"}
			keys := make([]string, load.devices)
			for i := range keys {
				keys[i] = fmt.Sprint("device/scale", i)
			}
			r.settle() // The ring is claimed only once.
			r.settle()
			var batch Batch
			before, err := disk.Written()
			check(b, err)
			dirtiedBefore := dirtied(b)
			b.ReportAllocs()
			for made := 0; b.Loop(); {
				batch.Reset()
				for _, key := range keys {
					_, _ = random.Read(state[:60])
					_, _ = random.Read(fingerprints)
					batch.Put(key, state)
					batch.Append(key, fingerprints)
				}
				for range load.parcels {
					made++
					parcel.Body = fmt.Appendf(parcel.Body[:0], liveValue, made, made%200, made/200%60, made%200, made/200, random.Uint64()%99999)
					batch.Add(&parcel)
				}
				r.commit(&batch)
				if load.uplink {
					confirmAll(r.Buffer, live)
				}
				r.pass(load.interval)
			}
			b.ReportMetric((dirtied(b)-dirtiedBefore)/float64(b.N), "process-B/op")
			check(b, unix.Syncfs(int(r.folder.dir.Fd())))
			after, err := disk.Written()
			check(b, err)
			b.ReportMetric(float64(after-before)/float64(b.N), "disk-B/op")
			b.ReportMetric(float64(r.Stats().CommittedBytes)/float64(b.N), "packed-B/op")
		})
	}
}

// dirtied is what the kernel counts as written by this process.
func dirtied(b *testing.B) float64 {
	var usage unix.Rusage
	check(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return float64(usage.Oublock) * 512
}

const liveValue = `{"specversion":"1.0","id":"k3v9x2m4q8r1t6w0-%d","source":"/plant1/gw1","subject":"scale%d","type":"LIVE_VALUE",` +
	`"time":"2027-01-02T04:38:%02d.120Z","dataschema":"urn:weighbridge:v1","seriesid":"k3v9x2m4q8r1t6w0-%d","seriesseq":"%d",` +
	`"data":{"values":{"weight":%d},"unit":"kg","stable":true}}`

func confirmAll(b *Buffer, exchange string) (count int) {
	from := uplink.Flow{Exchange: exchange}
	for parcels := b.Take(from, 256); len(parcels) > 0; parcels = b.Take(from, 256) {
		for _, parcel := range parcels {
			b.Confirm(from, parcel.Position)
		}
		count += len(parcels)
	}
	return count
}

func BenchmarkBacklogOfAMillion(b *testing.B) {
	const total, each = 1_000_000, 500
	for b.Loop() {
		r, random := newRig(b, Options{Dir: b.TempDir()}), rand.New(rand.NewPCG(1, 1))
		var batch Batch
		for i := range total {
			topic := fmt.Sprint("line/", i%200, "/raw")
			batch.Add(&message.Parcel{
				Exchange: forwarded, Key: "plant1.gw1." + topic, ID: fmt.Sprint("k3v9x2m4q8r1t6w0-", i),
				Headers: []message.Header{{Name: message.HeaderTopic, Value: topic}},
				Body: fmt.Appendf(nil, `{"ts":%d,"seq":%d,"weight":%.3f,"unit":"kg","stable":true}`,
					1798761600000+int64(i/20), i/200, 1000*random.Float64()),
			})
			if i%each == each-1 {
				r.commit(&batch)
				batch.Reset()
				r.pass(25 * time.Millisecond)
			}
		}
		b.ReportMetric(float64(r.diskUse())/total, "disk-B/msg")
		r.stop()
		started := time.Now()
		r.open()
		r.commit(&Batch{})
		b.ReportMetric(time.Since(started).Seconds()*1000, "start-ms")
		started = time.Now()
		if got := confirmAll(r.Buffer, forwarded); got != total {
			b.Fatalf("drained %d", got)
		}
		b.ReportMetric(total/time.Since(started).Seconds(), "drained/s")
		r.settle()
		b.ReportMetric(float64(r.diskUse()), "left-B")
	}
}

// BenchmarkBacklogBeyond32Bits needs 5 GB of disk. It is meant for a 32-bit build.
func BenchmarkBacklogBeyond32Bits(b *testing.B) {
	const total, size = 33_000, 128 << 10
	for b.Loop() {
		r := newRig(b, Options{Config: Config{MaxSize: 8 << 30}})
		parcel := message.Parcel{Exchange: forwarded, Body: make([]byte, size)}
		_, _ = rand.NewChaCha8([32]byte{}).Read(parcel.Body)
		var batch Batch
		for i := range uint64(total) {
			binary.BigEndian.PutUint64(parcel.Body, i)
			if batch.Add(&parcel); i%3 == 2 {
				r.commit(&batch)
				batch.Reset()
				r.pass(0)
			}
		}
		check(b, r.Close())
		started := time.Now()
		r.open()
		b.ReportMetric(time.Since(started).Seconds()*1000, "open-ms")
		b.ReportMetric(float64(r.Stats().MessageBytes), "stored-B")
		from := uplink.Flow{Exchange: forwarded}
		for i := range uint64(total) {
			binary.BigEndian.PutUint64(parcel.Body, i)
			if got := r.Take(from, 1); len(got) != 1 || !bytes.Equal(got[0].Body, parcel.Body) {
				b.Fatalf("parcel %d is missing or wrong", i)
			}
			r.Confirm(from, i)
		}
		r.settle()
		b.ReportMetric(float64(r.diskUse()), "left-B")
	}
}
