package pipeline

import (
	"context"
	"time"

	"github.com/weighbridge-io/weighbridge/edge/buffer"
)

const (
	MaxOpenBatch = maxOpenBatch
	Never        = never
)

// Step does what Run does on waking.
func (p *Pipeline) Step() error {
	_, err := p.step(context.Background(), new(buffer.Batch))
	return err
}

func (p *Pipeline) NextWork() time.Duration { return p.parts.schedule.nextWork() }

func (p *Pipeline) Tick() { p.update(p.parts.tick) }

func (p *Pipeline) KnownConnections() int { return len(p.parts.connections.users) }
