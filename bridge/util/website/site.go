package website

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"path"
)

//go:embed common
var common embed.FS

// contentTypes is fixed here, so that the system's table of types is never loaded.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".txt":  "text/plain; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Site is one page with its API. The Server adds /common/ and /api/session.
type Site struct {
	// Files has the folder "page", which is served to anyone under /page/. Its index.html is served at /.
	Files  fs.FS
	Routes []Route
}

// Route is one request of an API.
type Route struct {
	// Pattern is as for http.ServeMux.
	Pattern string
	Needs   Right
	Handle  func(http.ResponseWriter, *http.Request, Visitor)
}

func (s *Server) handler(site Site) http.Handler {
	mux := http.NewServeMux()
	for folder, files := range map[string]fs.FS{"page": site.Files, "common": common} {
		mux.HandleFunc("GET /"+folder+"/{file}", func(out http.ResponseWriter, request *http.Request) {
			serveFile(out, files, folder+"/"+request.PathValue("file"), http.StatusOK)
		})
	}
	mux.HandleFunc("POST /api/session", s.signIn)
	mux.HandleFunc("DELETE /api/session", s.signOut)
	own := []Route{
		{"GET /{$}", anyone, site.serveIndex},
		{"GET /api/session", anyone, func(out http.ResponseWriter, _ *http.Request, who Visitor) { WriteJSON(out, who) }},
	}
	for _, route := range append(own, site.Routes...) {
		mux.Handle(route.Pattern, s.admit(route))
	}
	return s.guard(mux)
}

// serveIndex gives the page to all: it holds no data, and shows the form to sign in with.
func (s Site) serveIndex(out http.ResponseWriter, _ *http.Request, who Visitor) {
	code := http.StatusOK
	if !who.CanRead {
		out.Header().Set("WWW-Authenticate", "Bearer")
		code = http.StatusUnauthorized
	}
	serveFile(out, s.Files, "page/index.html", code)
}

func serveFile(out http.ResponseWriter, files fs.FS, name string, code int) {
	content, err := fs.ReadFile(files, name)
	if err != nil {
		http.Error(out, "There is no such file.", http.StatusNotFound)
		return
	}
	out.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	out.WriteHeader(code)
	_, _ = out.Write(content) // It fails only if the client has gone.
}

// ReadJSON fills into from the body, or refuses the request and returns false. It insists on the
// content type, which no form on another site can send.
func ReadJSON[T any](out http.ResponseWriter, request *http.Request, into *T) bool {
	if kind, _, _ := mime.ParseMediaType(request.Header.Get("Content-Type")); kind != "application/json" {
		http.Error(out, "The body must be application/json.", http.StatusUnsupportedMediaType)
		return false
	}
	body, err := io.ReadAll(request.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		http.Error(out, fmt.Sprintf("The body may have %d bytes at most.", tooLarge.Limit), http.StatusBadRequest)
		return false
	}
	if err != nil || json.Unmarshal(body, into) != nil {
		http.Error(out, "The body must be a JSON object with the documented fields.", http.StatusBadRequest)
		return false
	}
	return true
}

// WriteJSON answers with value.
func WriteJSON[T any](out http.ResponseWriter, value T) {
	out.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(out).Encode(value) // It fails only if the client has gone.
}
