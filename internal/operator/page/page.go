// Package page holds the files of the fabric page.
package page

import "embed"

// Files is what a browser is served.
//
//go:embed *.html *.css *.js *.svg
var Files embed.FS
