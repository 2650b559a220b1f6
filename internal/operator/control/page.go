package control

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed page
var page embed.FS

func pageHandler() http.Handler {
	files, _ := fs.Sub(page, "page") // the folder is compiled in
	return http.FileServerFS(files)
}
