package audit

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/telemetry/version"
)

//go:embed report.html
var pageSource string

// listedPlaces is how many places of a finding the page lists.
const listedPlaces = 1000

// The size of the chart's plot, as in report.html.
const chartWidth, chartHeight = 600, 160

// WriteHTML writes the report as one page, which loads nothing and has no script.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("").Funcs(template.FuncMap{
		"listed":   func(places []api.Place) []api.Place { return places[:min(len(places), listedPlaces)] },
		"unlisted": func(places []api.Place) int { return max(len(places)-listedPlaces, 0) },
		"few":      few,
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	return page.Execute(w, map[string]any{"Report": r, "Summary": summary(r.Findings), "Sections": r.sections(), "Chart": r.chart(), "Version": version.String()})
}

// A chart shows the routes on each direction of each trunk, from the busiest.
type chart struct {
	Most int64
	// Live and Weft are the points of a line, or empty.
	Live, Weft string
}

func (r *Report) chart() (c chart) {
	var lists [2][]int64
	for i, list := range r.loadsOf {
		if list == nil {
			continue
		}
		if lists[i] = list(); len(lists[i]) > 0 {
			c.Most = max(c.Most, lists[i][0])
		}
	}
	line := func(loads []int64) string {
		var points strings.Builder
		for x := 0; x <= chartWidth && len(loads) > 0 && c.Most > 0; x += 2 {
			fmt.Fprintf(&points, "%d,%d ", x, chartHeight-loads[x*(len(loads)-1)/chartWidth]*chartHeight/c.Most)
		}
		return points.String()
	}
	c.Live, c.Weft = line(lists[0]), line(lists[1])
	return c
}
