package buffer

import (
	"encoding/binary"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
)

func TestEachPackingOfAPartIsRead(t *testing.T) {
	const plain, s2Block, zstdFrame = "\x00\x02ab", "\x01\x06\x04\x00c\x0a\x01\x00", "\x28\xb5\x2f\xfd\x20\x01\x09\x00\x00d"
	p, err := newPacker()
	check(t, err)
	raw, err := p.unpack([]byte(plain+s2Block+zstdFrame), 0)
	if string(raw) != "abccccd" {
		t.Fatalf("got %q: %v", raw, err)
	}
}

// FuzzRecord skips the checksums, which would keep a fuzzer from getting this far.
func FuzzRecord(f *testing.F) {
	r := newRig(f, small())
	r.noise = 8
	r.catalog.loseLocked(damageOf(live, 1))
	r.commit(r.put(r.batch(2, events, live), "key", "value"))
	commit := r.catalog.flows[0].blocks[0].commit
	stored, err := commit.Read(0, commit.Size())
	check(f, err)
	f.Add(stored)
	f.Add(r.batch(2, events).flows[0].cuts[0].raw)
	f.Add(r.put(&Batch{}, "key", "value").state[0].raw)

	f.Fuzz(func(t *testing.T, data []byte) {
		_ = applyChanges(map[string][]byte{}, data)
		_, _ = unwrap(uplink.Stored{Parcel: message.Parcel{Body: data}})
		if parcel, err := parseParcel("", data); err == nil && len(appendParcel(nil, &parcel)) > len(data)+binary.MaxVarintLen64 {
			t.Fatalf("%+v is more than was stored", parcel)
		}
		fresh := recovery{catalog: &catalog{shared: r.shared}, state: map[string][]byte{}}
		if fresh.replay(data, nil) != nil {
			return
		}
		for _, flow := range fresh.flows {
			if flow.count() > flow.next {
				t.Fatalf("more is done than was made: %+v", flow)
			}
			for _, source := range flow.blocks {
				found := block{span: source.span, packed: source.packed}
				if found.open(r.packer) == nil {
					for _, stored := range found.parcels(found.span) {
						seriesOf(stored)
					}
				}
			}
		}
	})
}
