package control_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/control"
)

const openAPIFile = "../../../docs/openapi.json"

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

func TestOpenAPIFileIsCurrent(t *testing.T) {
	var served bytes.Buffer
	if err := json.Indent(&served, []byte(startOn(t, tree(t, 1)).get("/api/v1/openapi.json")), "", " "); err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile(openAPIFile, served.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if published, err := os.ReadFile(openAPIFile); err != nil || !bytes.Equal(published, served.Bytes()) {
		t.Error("docs/openapi.json is out of date; run make openapi")
	}
}

type contract struct {
	*openapi3.T
	routers.Router
}

// published is the file, made stricter: an answer may have no field that it does not describe.
var published = sync.OnceValues(func() (c contract, err error) {
	if c.T, err = openapi3.NewLoader().LoadFromFile(openAPIFile); err != nil {
		return c, err
	}
	for _, schema := range c.Components.Schemas {
		schema.Value.AdditionalProperties.Has = new(false)
	}
	c.Router, err = legacy.NewRouter(c.T) // which validates it
	return c, err
})

// conforms holds an answer against the file, and so too the request that got a success.
func conforms(t *testing.T, request *http.Request, sent string, response *http.Response, answer []byte) {
	t.Helper()
	c, err := published()
	if err != nil {
		t.Fatal(err)
	}
	request = request.Clone(t.Context())
	request.URL.Path, request.Body = strings.Replace(request.URL.Path, "/ufmRestV3/", "/ufmRest/", 1), io.NopCloser(strings.NewReader(sent))
	route, inPath, err := c.FindRoute(request)
	if err != nil {
		return
	}
	options := &openapi3filter.Options{IncludeResponseStatus: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	input := &openapi3filter.RequestValidationInput{Request: request, PathParams: inPath, Route: route, Options: options}
	if response.StatusCode == http.StatusOK {
		err = openapi3filter.ValidateRequest(t.Context(), input)
	}
	if err == nil {
		err = openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: input, Status: response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(answer)), Options: options,
		})
	}
	if err != nil {
		t.Errorf("%s %s is not as docs/openapi.json has it: %.1000v", request.Method, request.URL.Path, err)
	}
}

// examples has a value for each argument that some route cannot do without.
var examples = map[string]string{"node": "H1", "from": "H0", "to": "H9", "text": "h", "match": "H", "place": "S0", "pkey": "0x7fff", "name": "H1"}

func TestEveryQueryAnswersAsTheOpenAPIFileSays(t *testing.T) {
	r := guests(t, "perfmgr TRUE")
	r.ctl("job", "add", "H1", "H[1,12]")
	r.ctl("drain", "S1")
	r.fabric.Cut(r.fabric.End("L3", 1))
	r.awaitFault("host_link_down", 1)
	r.ctl("perfmgr", "sweep")
	c, err := published()
	if err != nil {
		t.Fatal(err)
	}
	standby := r.fabric.Start(r.fabric.End("H9", 1), openState(t, t.TempDir()))
	standby.Until("it is a standby", func() bool { return standby.Status.State().SM == mad.SMStandby })
	sockets := map[bool]*client{false: r.atSocket(), true: serve(t, r.fabric, standby, control.Daemon{}).atSocket()}
	for _, path := range slices.Sorted(maps.Keys(c.Paths.Map())) {
		get, q, socket := c.Paths.Value(path).Get, url.Values{}, sockets[path == api.Prefix+"preview"]
		if get == nil {
			continue
		}
		for _, p := range get.Parameters {
			if example, known := examples[p.Value.Name]; p.Value.In == "path" {
				path = strings.Replace(path, "{"+p.Value.Name+"}", example, 1)
			} else if known {
				q.Set(p.Value.Name, example)
			}
		}
		bare, _ := socket.do("GET "+path, "")
		if status, answer := socket.do("GET "+path+"?"+q.Encode(), ""); bare != http.StatusOK && status != http.StatusOK {
			t.Errorf("%s needs an argument in examples: %s", path, answer)
		}
	}
}
