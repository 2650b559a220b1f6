package control

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/textfile"
)

const maxBodyBytes = 1 << 20

// An argument's kind is "" for text, "int", "number", "bool", "list" for text that may be repeated, or
// "secret" for text that the audit trail leaves out.
type argument struct{ name, kind string }

func parseArguments(usage string) (arguments []argument) {
	for _, word := range strings.FieldsFunc(usage, func(r rune) bool { return r == '&' }) {
		name, kind, _ := strings.Cut(word, ":")
		arguments = append(arguments, argument{name, kind})
	}
	return arguments
}

// values gathers a request's arguments from its path, its query and its body, and refuses any that the route would ignore.
func (r route) values(request *http.Request) (url.Values, error) {
	q, err := url.ParseQuery(request.URL.RawQuery)
	if err != nil {
		return nil, exit.BadInput(fmt.Errorf("the query: %w", err))
	}
	var body map[string]any
	if err := readBody(request, &body); err != nil {
		return nil, err
	}
	for name, value := range body {
		items, isList := value.([]any)
		if !isList && value != nil {
			items = []any{value}
		}
		for _, item := range items {
			switch item.(type) {
			case string, json.Number, bool:
				q.Add(name, fmt.Sprint(item))
			default:
				return nil, exit.BadInput(fmt.Errorf("%s must be text, a number, true or false, or a list of those", textfile.Quote(name)))
			}
		}
	}
	var names []string
	for _, a := range r.arguments {
		names = append(names, a.name)
		if inPath := request.PathValue(a.name); inPath != "" {
			q.Add(a.name, inPath)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(q)) {
		switch i := slices.Index(names, name); {
		case i < 0:
			return nil, exit.BadInput(fmt.Errorf("unknown argument %s; this route takes %s", textfile.Quote(name), cmp.Or(strings.Join(names, "&"), "none")))
		case len(q[name]) > 1 && r.arguments[i].kind != "list":
			return nil, exit.BadInput(fmt.Errorf("%s is given more than once", name))
		}
	}
	return q, nil
}

// readBody fills v from a request's JSON, and leaves it alone if there is none.
func readBody(request *http.Request, v any) error {
	if request.Body == nil {
		return nil
	}
	content, err := io.ReadAll(request.Body)
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return errLargeBody
	} else if errors.Is(err, errBusy) {
		return err
	} else if err != nil {
		return exit.BadInput(fmt.Errorf("the body did not arrive: %w", err))
	}
	// Windows' tools begin a file with a byte order mark.
	if content = bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff"))); len(content) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	err = decoder.Decode(v)
	wrongType, _ := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case wrongType != nil && wrongType.Field != "":
		return exit.BadInput(fmt.Errorf("%s cannot be a JSON %.40s", wrongType.Field, wrongType.Value))
	case wrongType != nil || err == nil && decoder.InputOffset() < int64(len(content)):
		return exit.BadInput(errors.New("the body must be one JSON object"))
	case err != nil:
		return exit.BadInput(fmt.Errorf("the body is not JSON: %w", err))
	}
	return nil
}

// number reads an argument that may be left out.
func number(q url.Values, name string, absent, most uint64) (uint64, error) {
	if !q.Has(name) {
		return absent, nil
	}
	n, err := textfile.Number(q.Get(name), 0, most)
	if err != nil {
		return 0, exit.BadInput(fmt.Errorf("%s: %w", name, err))
	}
	return n, nil
}

// isOn reads a "bool" argument, which is true if it is there without a value.
func isOn(q url.Values, name string) bool {
	on, _ := strconv.ParseBool(cmp.Or(q.Get(name), "true")) // checkBools refuses a bad one
	return on && q.Has(name)
}

func checkBools(arguments []argument, q url.Values) error {
	for _, a := range arguments {
		if _, err := strconv.ParseBool(cmp.Or(q.Get(a.name), "true")); a.kind == "bool" && err != nil {
			return exit.BadInput(fmt.Errorf("%s: %s is neither true nor false", a.name, textfile.Quote(q.Get(a.name))))
		}
	}
	return nil
}

// choice reads an argument that must be one of some words. The first is the default.
func choice(q url.Values, name string, words ...string) (string, error) {
	word := cmp.Or(q.Get(name), words[0])
	if !slices.Contains(words, word) {
		return "", exit.BadInput(textfile.Unknown(name, word, words...))
	}
	return word, nil
}
