// Package api is what the daemon and its clients agree on: where the control socket is, and the
// JSON of version 1. Fields may be added to it, but never removed or changed.
package api

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weft-sm/weft/internal/state/statedir"
)

// Prefix begins the path of every route.
const Prefix = "/api/v1/"

// A GUID is a string in JSON, whose numbers cannot hold 64 bits.
type GUID = statedir.Hex

// A Node is the identity of a switch, adapter or router. Its name is safe to print.
type Node struct {
	Name string `json:"name"`
	GUID GUID   `json:"guid"`
}

func (n Node) String() string { return fmt.Sprintf("%s (%s)", n.Name, n.GUID) }

// A Port is a port of a node. Port 0 stands for a whole switch.
type Port struct {
	Node
	Port uint8 `json:"port"`
}

func (p Port) String() string {
	if p.Port == 0 {
		return p.Node.String()
	}
	return fmt.Sprintf("%s port %d", p.Node, p.Port)
}

// An Outcome answers a command that succeeded.
type Outcome struct {
	Message string `json:"message"`
}

// Summary is the first line of the message.
func (o Outcome) Summary() string {
	line, _, _ := strings.Cut(o.Message, "\n")
	return line
}

// A Failure is the body of every answer whose status is not 200.
type Failure struct {
	Error string `json:"error"`
	// Master is the manager to ask in place of this one, if it knows of one.
	Master *Master `json:"master,omitempty"`
}

// A Text is a file that the daemon has written, such as a topology.
type Text struct {
	Text string `json:"text"`
}

// Config is the configuration in force, with keys hidden.
type Config struct {
	Options map[string]string `json:"options"`
	Text
}

// Compare puts leaf-9 before leaf-10.
func (n Node) Compare(other Node) int {
	for x, y := n.Name, other.Name; x != "" && y != ""; x, y = x[1:], y[1:] {
		digitsX, digitsY := len(x)-len(strings.TrimLeft(x, "0123456789")), len(y)-len(strings.TrimLeft(y, "0123456789"))
		if c := cmp.Or(cmp.Compare(digitsX, digitsY), cmp.Compare(x[0], y[0])); c != 0 {
			return c
		}
	}
	return cmp.Or(cmp.Compare(len(n.Name), len(other.Name)), cmp.Compare(n.GUID, other.GUID))
}
