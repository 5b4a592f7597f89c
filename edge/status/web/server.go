package web

import (
	"context"
	"log/slog"

	"github.com/weighbridge-io/weighbridge/bridge/util/website"
	"github.com/weighbridge-io/weighbridge/edge/status"
)

// Access is website.Access.
type Access = website.Access

// Server serves Site.
type Server struct {
	*website.Server
	log *slog.Logger
}

// Listen is website.Listen.
func Listen(ctx context.Context, address string, access func() Access, log *slog.Logger) (*Server, error) {
	server, err := website.Listen(ctx, address, access, log)
	if err != nil {
		return nil, err
	}
	return &Server{server, log}, nil
}

// Run serves the board until ctx ends.
func (s *Server) Run(ctx context.Context, board *status.Board) error {
	return s.Server.Run(ctx, Site(board, s.log))
}
