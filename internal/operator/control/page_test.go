package control_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

// A tab shows a rig's page in headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func browse(r *rig) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(time.Minute))
	ctx, stopWaiting := context.WithTimeout(context.Background(), 2*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, read := chromedp.Console(ctx), make(chan struct{})
	// The page's security policy makes an error of anything that it would load from elsewhere.
	go func() {
		defer close(read)
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Source == "security" {
				r.t.Errorf("the browser's console says: %v", m)
			}
		}
	}()
	r.t.Cleanup(func() {
		closeTab()
		stopBrowser()
		stopWaiting()
		<-read
	})
	b := tab{r.t, ctx}
	b.do(chromedp.EmulateViewport(1440, 900), chromedp.Navigate("http://"+r.server.Listener.Addr().String()+"/"))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b tab) until(condition string) {
	b.t.Helper()
	if _, err := chromedp.Run(b.ctx, chromedp.Poll[chromedp.Void](condition, chromedp.WithPollingInterval(20*time.Millisecond))); err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.t.Fatalf("%s: %v; the page says:\n%s", condition, err, text)
	}
}

// shows waits until an element's text holds every part.
func (b tab) shows(id string, parts ...string) {
	b.t.Helper()
	for _, part := range parts {
		b.until(fmt.Sprintf("document.getElementById(%q).innerText.includes(%q)", id, part))
	}
}

func TestPageLeadsToAPulledCableAndADegradedLink(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a browser")
	}
	t.Parallel()
	lab.Require(t, "chromium")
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
	b.shows("faults", "L3 port 5 to S0 port 4 is down", "runs at 1xSDR", "<img src=x onerror=alert(1)>")
	b.do(chromedp.Click(chromedp.CSS("#faults .link")))
	b.shows("node", "below its enabled 4xSDR")

	b.do(chromedp.SendKeys(chromedp.CSS("#search"), "h4"), chromedp.Click(chromedp.CSS("#matches .link")))
	b.shows("node", "H4", "adapter")
	b.do(chromedp.Click(chromedp.CSS("#node [name=from]")), chromedp.SendKeys(chromedp.CSS("#to"), "H15\r"))
	b.shows("path", "2.5 Gb/s", "S1 port 4", "<img")
	b.until(`document.querySelectorAll("main img").length == 0`)

	// The spines' row is at the top of the map, with S0 in its left half.
	at, err := chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](`scrollTo(0, 0); (r => [r.x + r.width / 4, r.y + 16])(map.getBoundingClientRect())`))
	if err != nil {
		t.Fatal(err)
	}
	b.do(chromedp.MouseClickXY(at[0], at[1]))
	b.until(`document.querySelector("#node h3").innerText == "S0"`)

	r.server.Close()
	b.shows("verdict", "No answer")
}
