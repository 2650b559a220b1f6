package main

import (
	"cmp"
	"fmt"
	"html"
	"maps"
	"math"
	"slices"
	"strings"
)

// The plot's frame, in pixels.
const (
	plotLeft, plotRight = 80.0, 560.0
	plotTop, plotBottom = 50.0, 400.0
	plotWidth           = 920
)

var palette = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"}

type point struct{ hosts, value float64 }

// family is the shape of a spec, and says whether cables are missing. All files make one family.
// It is empty for an entry that gets no curve of its own.
func (e *entry) family() string {
	shape, _, _ := strings.Cut(e.Fabric, ":")
	switch {
	case !e.isOurs() || e.Setting != onIbsim || e.Hosts == 0:
		return ""
	case shape == e.Fabric || strings.ContainsAny(shape, "./"):
		return "files"
	case strings.Contains(e.Fabric, "/cut="):
		return shape + "-cut"
	}
	return shape
}

// families lists those that have a routing time.
func (r *results) families() (all []string) {
	for _, e := range r.Entries {
		if family := e.family(); family != "" && e.Figures[routePhase.name] != nil && !slices.Contains(all, family) {
			all = append(all, family)
		}
	}
	return all
}

// curves groups a metric's figures by family and program. With no family given, it has weft's default engine on all.
func (r *results) curves(m metric, family string) map[string][]point {
	curves := map[string][]point{}
	for _, e := range r.Entries {
		shape := e.family()
		if shape == "" || shape != family && (family != "" || e.Program != "weft auto") {
			continue
		}
		for _, side := range append(r.rivalsOf(e), e) {
			if f := side.Figures[m.name]; f != nil && f.Median > 0 {
				label := shape + ", " + side.Program
				if p := (point{float64(e.Hosts), f.Median}); !slices.Contains(curves[label], p) {
					curves[label] = append(curves[label], p)
				}
			}
		}
	}
	return curves
}

// An axis is logarithmic, and runs between two powers of ten.
type axis struct{ low, high, from, to float64 }

func (a *axis) include(value float64) {
	a.low, a.high = min(a.low, math.Floor(math.Log10(value))), max(a.high, math.Floor(math.Log10(value))+1)
}

func (a *axis) at(value float64) float64 {
	return a.from + (math.Log10(value)-a.low)/(a.high-a.low)*(a.to-a.from)
}

// plot draws a metric against the number of hosts. OpenSM's lines are dashed, and its points hollow.
func (r *results) plot(m metric, family string) string {
	curves := r.curves(m, family)
	x, y := axis{math.Inf(1), math.Inf(-1), plotLeft, plotRight}, axis{math.Inf(1), math.Inf(-1), plotBottom, plotTop}
	for _, p := range slices.Concat(slices.Collect(maps.Values(curves))...) {
		x.include(p.hosts)
		y.include(p.value)
	}
	var svg strings.Builder
	label := func(x, y float64, anchor, text string) {
		fmt.Fprintf(&svg, "<text x='%.1f' y='%.1f' text-anchor='%s'>%s</text>\n", x, y, anchor, html.EscapeString(text))
	}
	fmt.Fprintf(&svg, "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='13'>\n"+
		"<rect width='100%%' height='100%%' fill='white'/>\n", plotWidth, max(plotBottom+60, plotTop+20+18*len(curves)))
	label(plotLeft, plotTop-20, "start", m.title)
	label((plotLeft+plotRight)/2, plotBottom+42, "middle", "Hosts")
	for power := x.low; power <= x.high; power++ {
		value := math.Pow(10, power)
		fmt.Fprintf(&svg, "<path d='M%.1f %vV%v' stroke='#ddd'/>\n", x.at(value), plotTop, plotBottom)
		label(x.at(value), plotBottom+20, "middle", number(value))
	}
	for power := y.low; power <= y.high; power++ {
		value := math.Pow(10, power)
		fmt.Fprintf(&svg, "<path d='M%v %.1fH%v' stroke='#ddd'/>\n", plotLeft, y.at(value), plotRight)
		label(plotLeft-8, y.at(value)+4, "end", fmt.Sprintf("%.*f", int(max(0, -power)), value))
	}
	for i, name := range slices.Sorted(maps.Keys(curves)) {
		colour := palette[i%len(palette)]
		dashes, fill, legend := "none", colour, plotTop+18*float64(i)
		if strings.Contains(name, ", OpenSM ") {
			dashes, fill = "5 3", "white"
		}
		var line, dots strings.Builder
		for _, p := range slices.SortedFunc(slices.Values(curves[name]), func(a, b point) int { return cmp.Compare(a.hosts, b.hosts) }) {
			fmt.Fprintf(&line, "%.1f,%.1f ", x.at(p.hosts), y.at(p.value))
			fmt.Fprintf(&dots, "<circle cx='%.1f' cy='%.1f' r='4'/>", x.at(p.hosts), y.at(p.value))
		}
		fmt.Fprintf(&svg, "<g stroke='%s' stroke-width='2' fill='%s'><g fill='none' stroke-dasharray='%s'><polyline points='%s'/><path d='M%v %vh30'/></g>%s<circle cx='%v' cy='%v' r='4'/></g>\n",
			colour, fill, dashes, &line, plotRight+30, legend, &dots, plotRight+45, legend)
		label(plotRight+68, legend+4, "start", name)
	}
	return svg.String() + "</svg>\n"
}
