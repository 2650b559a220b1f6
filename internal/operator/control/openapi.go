package control

import (
	"cmp"
	"encoding"
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
)

// An object is one of OpenAPI's.
type object = map[string]any

const aboutAPI = "Every request needs a token or a client certificate. A change takes its arguments as one JSON object, or in the query. " +
	"Answers may gain fields, and those that are enumerated may gain values. UFM's routes are under /ufmRestV3 too."

var failures = map[string]string{
	"400": "An argument is bad or unknown, and nothing has changed",
	"401": "The credential is missing, wrong or revoked",
	"403": "The token is read-only",
	"404": "There is no such route or partition",
	"409": "The job failed",
	"413": "The body is too large",
	"429": "There are too many requests; try again",
	"503": "This manager is not master, or cannot store the change or answer now; try again",
}

// openAPI describes some routes, with schemas drawn from the Go types of their answers.
func openAPI(routes []route) object {
	types, paths, responses := schemas{}, map[string]object{masterPath: {"get": masterOperation()}}, object{}
	for status, meaning := range failures {
		responses[status] = object{"description": meaning, "content": asJSON(types.of(reflect.TypeFor[api.Failure]()))}
	}
	for _, r := range routes {
		path := r.paths()[0]
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(r.method)] = r.operation(types)
	}
	return object{
		"openapi":  "3.0.3",
		"info":     object{"title": "weft", "version": "1", "description": aboutAPI},
		"security": []object{{"token": []any{}}, {"password": []any{}}},
		"paths":    paths,
		"components": object{
			"schemas": types, "responses": responses,
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}, "password": object{"type": "http", "scheme": "basic"}},
		},
	}
}

func masterOperation() object {
	text := object{"text/plain": object{"schema": object{"type": "string"}}}
	return object{
		"operationId": "masterz", "summary": "Whether this manager is master, for a load balancer", "tags": []string{"weft"}, "security": []any{},
		"responses": object{"200": object{"description": "It is", "content": text}, "503": object{"description": "It is not", "content": text}},
	}
}

func asJSON(schema object) object { return object{"application/json": object{"schema": schema}} }

var punctuation = regexp.MustCompile(`\W+`)

func (r route) operation(types schemas) object {
	responses := object{"200": object{"description": "Success", "content": asJSON(types.of(r.answer))}}
	for status := range failures {
		responses[status] = object{"$ref": "#/components/responses/" + status}
	}
	name, tag := r.name, "weft"
	if r.ufm != "" {
		name, tag = "ufm"+strings.TrimSuffix(r.ufm, "}"), "UFM"
	} else if r.from == controlSocket {
		tag = "control socket only"
	}
	operation := object{
		"operationId": strings.ToLower(r.method) + "_" + punctuation.ReplaceAllString(name, "_"), "summary": r.about, "tags": []string{tag}, "responses": responses,
	}
	parameters, fields := []object{}, object{}
	for _, a := range r.arguments {
		switch {
		case strings.Contains(r.ufm, "{"+a.name+"}"):
			parameters = append(parameters, object{"name": a.name, "in": "path", "required": true, "schema": a.schema()})
		case r.method == http.MethodGet:
			parameters = append(parameters, object{"name": a.name, "in": "query", "schema": a.schema()})
		default:
			fields[a.name] = a.schema()
		}
	}
	if len(parameters) > 0 {
		operation["parameters"] = parameters
	}
	if len(fields) > 0 {
		operation["requestBody"] = object{"content": asJSON(object{"type": "object", "properties": fields, "additionalProperties": false})}
	}
	return operation
}

func (a argument) schema() object {
	if a.kind == "list" {
		return object{"type": "array", "items": object{"type": "string"}}
	}
	return object{"type": cmp.Or(map[string]string{"int": "integer", "number": "number", "bool": "boolean"}[a.kind], "string")}
}

// schemas holds those of the structs that have been met, by name.
type schemas map[string]object

// of describes what encoding/json makes of a type, taking it that no slice or map is nil.
func (all schemas) of(t reflect.Type) object {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[api.GUID]():
		return object{"type": "string", "pattern": "^0x[0-9a-f]{16}$"}
	case t.Kind() == reflect.Pointer:
		return all.of(t.Elem())
	case t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Kind() == reflect.Interface:
		return object{}
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) || t.Kind() == reflect.String:
		return object{"type": "string"}
	}
	switch t.Kind() {
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Float32, reflect.Float64:
		return object{"type": "number", "format": "double"}
	case reflect.Slice, reflect.Array:
		return object{"type": "array", "items": all.of(t.Elem())}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": all.of(t.Elem())}
	case reflect.Struct:
		if all[t.Name()] == nil {
			all[t.Name()] = object{"type": "object", "properties": object{}}
			all.addFields(all[t.Name()], t, true)
		}
		return object{"$ref": "#/components/schemas/" + t.Name()}
	}
	if t.Size() >= 4 {
		return object{"type": "integer", "format": "int64"}
	}
	return object{"type": "integer"}
}

// addFields takes present to mean that the struct is always there, as one behind a pointer is not.
func (all schemas) addFields(schema object, t reflect.Type, present bool) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "-" || !field.IsExported():
		case field.Anonymous && name == "" && field.Type.Kind() == reflect.Pointer:
			all.addFields(schema, field.Type.Elem(), false)
		case field.Anonymous && name == "":
			all.addFields(schema, field.Type, present)
		default:
			property := all.of(field.Type)
			if values := field.Tag.Get("enum"); values != "" {
				property["enum"] = strings.Split(values, ",")
			}
			schema["properties"].(object)[name] = property
			if required, _ := schema["required"].([]string); present && !strings.Contains(options, "omit") {
				schema["required"] = append(required, name)
			}
		}
	}
}
