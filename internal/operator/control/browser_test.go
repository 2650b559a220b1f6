package control_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weft-sm/weft/internal/testkit/lab"
)

// A tab shows a rig's page in headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// needsBrowser begins each test of the page.
func needsBrowser(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a browser")
	}
	t.Parallel()
	lab.Require(t, "chromium")
}

func (r *rig) page() string { return "http://" + r.server.Listener.Addr().String() + "/" }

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
	b.do(chromedp.EmulateViewport(1440, 900), chromedp.Navigate(r.page()))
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

func evaluate[T any](b tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return value
}

// follow opens the first link within an element whose text begins so, by the keyboard.
func (b tab) follow(id, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`(a => (a?.focus(), a == document.activeElement))([...document.querySelectorAll("#%s a")].find(a => a.textContent.startsWith(%q)))`, id, text))
	b.press(kb.Enter)
}

func (b tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b tab) search(text string) {
	b.t.Helper()
	b.until(`(document.activeElement.blur(), true)`)
	b.press("/")
	b.until(`document.activeElement == search && (search.value = "", true)`) // chromedp types a key even if the page has prevented that
	b.press(text)
}

// tiles gives the text of each tile on the map, and where it is there.
func (b tab) tiles() []string {
	b.t.Helper()
	return evaluate[[]string](b, `[...document.querySelectorAll(".tile")].map(a => [a.textContent, a.offsetLeft, a.offsetTop].join(" "))`)
}
