package control_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/state/statedir"
)

func TestPageLeadsToAPulledCableAndADegradedLink(t *testing.T) {
	needsBrowser(t)
	r := start(t, "max_held_percent 0")
	b := browse(r)
	b.shows("verdict", "Subnet up")
	b.until(`document.getElementById("map").dataset.switches == 6`)
	b.shows("sweeps", "full")
	b.shows("isolation", "hold against nobody")
	b.shows("mailboxes", "madio", "Bottleneck")

	r.fabric.SetDescription(r.fabric.Node("L1"), hostile)
	r.fabric.Degrade(r.fabric.End("L1", 6), mad.Rate{Lanes: 1, Speed: mad.SDR})
	r.fabric.Cut(r.fabric.End("L3", 5))
	r.ctl("resweep")
	b.shows("verdict", "2 faults")
	b.shows("faults", "L3 port 5 to S0 port 4 is down", "runs at 1xSDR", "<img src=x onerror=alert(1)>", "warning since")
	b.shows("cables", "1. <img", "in use", "2. L3 port 5 to S0 port 4")
	b.do(chromedp.Click(chromedp.CSS("#faults .link")))
	b.shows("view", "below its enabled 4xSDR", "What happened")

	b.search("h4\r")
	b.shows("view", "Host H4", "Fit to run jobs")
	b.do(chromedp.Click(chromedp.CSS("#view [name=from]")), chromedp.SendKeys(chromedp.CSS("#to"), "H15\r"))
	b.shows("path", "2.5 Gb/s", "S1 port 4", "<img", "A fault on 1 of 4 hops")
	b.until(`document.querySelector("#path tr:nth-child(3) .warning").innerText.includes("runs at 1xSDR") && !document.querySelector("#path .ok, #wires .ok")`)
	b.until(`document.querySelectorAll("main img").length == 0`)

	b.do(chromedp.Click(chromedp.CSS(".tile")))
	b.until(`document.querySelector("#view h2").innerText == "S0"`)

	// Nothing has been polled.
	b.shows("view", "Not measured")
	b.shows("cable-notes", "Not measured")
	for _, measure := range []string{"traffic", "errors"} {
		b.do(chromedp.Click(chromedp.CSS("[value=" + measure + "]")))
		b.shows("legend", "Not measured")
	}
	b.until(`!/\b0 errors/.test(document.body.innerHTML)`)

	r.server.Close()
	b.shows("verdict", "Stale")
}

func TestPageShowsWhereATraceStops(t *testing.T) {
	needsBrowser(t)
	r := start(t)
	exit := r.breakRoute("H4", "H15")
	b := browse(r)
	b.do(chromedp.SendKeys(chromedp.CSS("#from"), "H4\tH15\r"))
	b.shows("path", "No path", "which has no link", "Stops at "+exit.Name)
	b.until(`document.querySelector("#wires .path.error") && !document.querySelector("#path .ok")`)
}

func TestPageKeepsWhatHasGoneInItsPlaceAndCountsIt(t *testing.T) {
	needsBrowser(t)
	r := start(t)
	r.fabric.SetDescription(r.fabric.Node("L2"), "MF0;hall-b-rack-07-ib-leaf7:MQM8700/U1")
	r.fabric.SetDescription(r.fabric.Node("S1"), "MF0;director:MCS8500/S03/U1")
	r.ctl("update_desc")
	b := browse(r)
	b.shows("map", "hall-b-rack-07-ib-leaf7", "director/S03/U1", "L0")
	before := b.tiles()

	// In the background only the title can be seen.
	b.until(`Object.defineProperty(document, "hidden", {value: true, configurable: true}).hidden`)
	for host := 4; host < 12; host++ {
		r.fabric.Cut(r.fabric.End(fmt.Sprint("H", host), 1))
	}
	r.ctl("resweep")
	b.until(`document.title == "Subnet up, 8 host ports down · weft" && verdict.classList.contains("warning")`)
	b.until(`delete document.hidden`)

	r.fabric.PowerOff(r.fabric.Node("L2"))
	r.ctl("resweep")
	b.shows("verdict", "1 switch gone, 8 host ports down")
	b.until(`(a => a?.textContent == "hall-b-rack-07-ib-leaf7" && a.dataset.sign == "✕" && a.ariaLabel.includes("gone since"))(document.querySelector(".tile.gone"))`)
	if after := b.tiles(); !slices.Equal(before, after) {
		t.Errorf("the tiles were %q, and are %q", before, after)
	}

	b.search("h5")
	b.shows("matches", "H5", "gone since", "last at L1 port 2")
	b.press("\r")
	b.shows("view", "Host H5", "Unfit: H5 port 1: no link since", "lost its link to L1")
	b.search("hall-b-rack-07-ib-leaf7\r")
	b.shows("view", "MF0;hall-b-rack-07-ib-leaf7", "It is gone since", "last at")
	b.shows("faults", "switch missing")
}

func TestPageNamesEverySwitchOfAnyShape(t *testing.T) {
	needsBrowser(t)
	var b tab
	for i, c := range []struct{ spec, layout string }{{"fattree3:8", ".upright"}, {"fattree3:12", ".block"}, {"torus:4,4,1,1", ".ring"}} {
		r := startOn(t, c.spec)
		if i == 0 {
			b = browse(r)
		} else {
			b.do(chromedp.Navigate(r.page()))
		}
		b.until(fmt.Sprintf(`document.querySelector(%q) && map.dataset.switches == %d`, c.layout, r.status().Fabric.Switches))
		wrong := evaluate[[]string](b, `[...document.querySelectorAll(".tile")].filter(a =>
			!a.ariaLabel.startsWith((a.closest(".group")?.firstChild.textContent ?? "") + a.textContent + ":") || a.scrollWidth > a.clientWidth + 1 || a.scrollHeight > a.clientHeight + 1
		).map(a => a.ariaLabel)`)
		if len(wrong) > 0 {
			t.Errorf("on %s these are cut or misnamed: %q", c.spec, wrong)
		}
	}
}

func TestPageShowsHostsJobsTrafficAndHistoryByKeyboard(t *testing.T) {
	needsBrowser(t)
	r := troubled(t)
	r.ctl("disable", "H15:1", "--reason", "ticket 7")
	b := browse(r)
	b.shows("faults", "disabled", "ticket 7")
	b.shows("jobs", "train")

	// From the top of the page: the choice of colour, the names, and then the map.
	b.press("\t" + kb.ArrowRight)
	b.shows("legend", "of the rate on its busiest cable", "Highest: ")
	b.until(`document.querySelector(".tile[data-sign='≈']")?.ariaLabel.includes("congested port")`)
	b.press("\t\t" + kb.ArrowDown + kb.Home + kb.ArrowRight + kb.ArrowRight + kb.ArrowRight)
	b.shows("tip", "L1", "% of the rate")
	b.press(kb.Enter)
	b.until(`document.activeElement.id == "view" && document.querySelector("#view h2").innerText == "L1"`)
	b.press("\t\t\t\t" + kb.Enter)
	b.shows("view", "L1 port 1", "Gb/s", "received", "Errors in a poll", "peak 500", "SymbolErrorCounter +500")
	b.until(`document.querySelectorAll("#view figure > svg .series-0[d*=H]").length > 0`)
	b.follow("view", "1h")
	b.until(`document.activeElement.ariaCurrent == "true" && document.activeElement.innerText == "1h"`)
	b.press(kb.Escape)
	b.until(`view.hidden && document.activeElement.textContent == "L1"`)

	b.follow("jobs", "train")
	b.shows("view", "Job train", "Bad links", "SymbolErrorCounter", "Congested links", "L2 port 1", "PortXmitWait")
	b.follow("view", "gpu1 mlx5_0")
	b.shows("view", "What happened")
	b.follow("view", "gpu1 mlx5_0")
	b.shows("view", "Host gpu1", "gpu1 mlx5_1", "Unfit: gpu1 mlx5_0 port 1", "0x002a", "Jobs: train")
}

func TestPageSaysWhenItIsNotCurrent(t *testing.T) {
	needsBrowser(t)
	r := lasting(t, treeFabric(t), t.TempDir())
	r.fabric.Cut(r.fabric.End("L3", 5))
	r.ctl("resweep")
	r.stop()
	r = lasting(t, r.fabric, r.dir)
	b := browse(r)
	b.shows("verdict", "1 fault")
	b.shows("events", "link down: L3 port 5")

	d := r.fabric.Start(r.fabric.End("H7", 1), statedir.Memory(), "listen 127.0.0.1:0")
	d.Until("it is a standby", func() bool { return d.Status.State().SM == mad.SMStandby && d.Status.Subnet() != nil })
	b.do(chromedp.Navigate(serve(t, r.fabric, d, control.Daemon{}).page()))
	b.shows("verdict", "Standby")
	b.shows("age", "This is the fabric as it was at", " ago.", "The master is at H0")
	b.search("H5\r")
	b.shows("view", "adapter", "L1 port 2")

	// A daemon that hangs takes requests, and answers none.
	var hung sync.RWMutex
	daemon, err := url.Parse(r.page())
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(daemon)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {} // the page has given up on it
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		hung.RLock()
		defer hung.RUnlock()
		proxy.ServeHTTP(w, request)
	}))
	defer front.Close()
	b.do(chromedp.Navigate(front.URL))
	b.shows("verdict", "Subnet up")
	// The page's own waits are what bounds the time, however slowly the browser runs.
	b.until(`(waits => {
		for (const [owner, name, ms] of [[window, "setTimeout", 1], [AbortSignal, "timeout", 0]]) {
			const real = owner[name].bind(owner);
			owner[name] = (...args) => (waits[name] = Math.min(waits[name] ?? Infinity, args[ms]), real(...args));
		}
		return true;
	})(window.waits = {})`)
	b.until(`waits.setTimeout + waits.timeout < 5000`)
	func() {
		hung.Lock()
		defer hung.Unlock()
		b.until(`document.title.startsWith("Stale") && document.body.classList.contains("stale")`)
		b.shows("age", "This page is from")
	}()
	b.until(`verdict.innerText.startsWith("Subnet up") && age.hidden && !document.body.classList.contains("stale")`)
}
