package web

import (
	"context"
	"net/http"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/backend/sheet"
	"github.com/weighbridge-io/weighbridge/bridge/util/website"
)

const exportTime = 10 * time.Minute

// export streams the rows, so that any number of them takes the same memory.
func (a *api) export(out http.ResponseWriter, request *http.Request, _ website.Visitor) {
	given := parametersOf(request)
	filter := given.weighingFilter()
	var locale sheet.Locale
	if name := given.text("locale"); name != "" {
		given.refuse("locale", locale.UnmarshalText([]byte(name)))
	}
	if err := given.check(); err != nil {
		http.Error(out, err.Error(), http.StatusBadRequest)
		return
	}
	deadline := time.Now().Add(exportTime)
	ctx, cancel := context.WithDeadline(request.Context(), deadline)
	defer cancel()
	connection := http.NewResponseController(out)
	_ = connection.SetWriteDeadline(deadline)
	_ = connection.SetReadDeadline(deadline)

	file := &download{out: out}
	err := a.inTurn(ctx, a.exports, func(store *history.Store) error {
		return store.ExportWeighings(ctx, filter, sheet.CSV(file, locale))
	})
	switch {
	case err == nil:
	case file.begun:
		// Only a broken connection tells the client that the file is not whole.
		panic(http.ErrAbortHandler)
	default:
		a.fail(ctx, out, err)
	}
}

// download sets a file's headers with its first bytes. Until then the answer may still be an error.
type download struct {
	out   http.ResponseWriter
	begun bool
}

func (d *download) Write(content []byte) (int, error) {
	if !d.begun {
		d.begun = true
		d.out.Header().Set("Content-Type", "text/csv; charset=utf-8")
		d.out.Header().Set("Content-Disposition", `attachment; filename="weighings.csv"`)
	}
	return d.out.Write(content)
}
