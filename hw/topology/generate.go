package topology

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// Generate builds the fabric that a spec describes. A spec is one of
//
//	fattree2:RADIX
//	fattree2:LEAVES,SPINES,HOSTS
//	fattree3:RADIX
//	fattree3:RADIX,PODS
//	rails:UNITS,SERVERS,RAILS
//	torus:X,Y,Z,HOSTS
//	dragonfly:SWITCHES,HOSTS,GLOBAL
//	dragonflyplus:GROUPS,LEAVES
//	random:SWITCHES,DEGREE,HOSTS
//
// followed by /cut=N to remove N cables between switches and /seed=N to vary the random choices.
// No port has a LID. The origin is the first host.
func Generate(spec string) (*Fabric, error) {
	f, err := generate(spec)
	if err != nil {
		return nil, fmt.Errorf("topology spec %.80q: %w", spec, err)
	}
	return f, nil
}

func generate(spec string) (*Fabric, error) {
	parts := strings.Split(spec, "/")
	s, err := parseShape(parts[0])
	if err != nil {
		return nil, err
	}
	cuts, seed, err := parseSpecOptions(parts[1:])
	if err != nil {
		return nil, err
	}
	if err := s.size().check(); err != nil {
		return nil, err
	}
	b := &builder{random: rand.New(rand.NewPCG(seed, 0))}
	s.build(b)
	if cuts > uint64(len(b.trunks)) {
		return nil, fmt.Errorf("cannot cut %d of %d cables between switches", cuts, len(b.trunks))
	}
	for _, i := range b.random.Perm(len(b.trunks))[:cuts] {
		b.Disconnect(b.trunks[i])
	}
	return &b.Fabric, nil
}

// A form is one way to write a shape.
type form struct {
	usage string
	shape func(n []int) shape
}

var forms = []form{
	{"fattree2:RADIX", func(n []int) shape { return twoLevel{n[0], n[0] / 2, n[0] / 2} }},
	{"fattree2:LEAVES,SPINES,HOSTS", func(n []int) shape { return twoLevel{n[0], n[1], n[2]} }},
	{"fattree3:RADIX", func(n []int) shape { return threeLevel{n[0] / 2, n[0]} }},
	{"fattree3:RADIX,PODS", func(n []int) shape { return threeLevel{n[0] / 2, n[1]} }},
	{"rails:UNITS,SERVERS,RAILS", func(n []int) shape { return rails{n[0], n[1], n[2]} }},
	{"torus:X,Y,Z,HOSTS", func(n []int) shape { return torus{[3]int(n), n[3]} }},
	{"dragonfly:SWITCHES,HOSTS,GLOBAL", func(n []int) shape { return dragonfly{n[0], n[1], n[2]} }},
	{"dragonflyplus:GROUPS,LEAVES", func(n []int) shape { return dragonflyPlus{n[0], n[1]} }},
	{"random:SWITCHES,DEGREE,HOSTS", func(n []int) shape { return shuffledRings{n[0], n[1] / 2, n[2]} }},
}

func formsOf(name string) (found []form) {
	for _, f := range forms {
		if strings.HasPrefix(f.usage, name+":") {
			found = append(found, f)
		}
	}
	return found
}

func usages(of []form) string {
	var all []string
	for _, f := range of {
		all = append(all, f.usage)
	}
	return strings.Join(all, " or ")
}

func parseShape(text string) (shape, error) {
	name, list, _ := strings.Cut(text, ":")
	candidates := formsOf(name)
	if len(candidates) == 0 {
		return nil, fmt.Errorf("no such file or shape; write %s", usages(forms))
	}
	fields := strings.Split(list, ",")
	for _, f := range candidates {
		names := strings.Split(strings.TrimPrefix(f.usage, name+":"), ",")
		if len(names) != len(fields) {
			continue
		}
		numbers := make([]int, len(fields))
		for i, field := range fields {
			least := 1
			if names[i] == "RADIX" || names[i] == "DEGREE" {
				least = 2 // they are halved
			}
			n, err := strconv.Atoi(strings.TrimSpace(field))
			if err != nil || n < least || n > maxNodes {
				return nil, fmt.Errorf("in %s, %s is a number from %d to %d", f.usage, names[i], least, maxNodes)
			}
			numbers[i] = n
		}
		return f.shape(numbers), nil
	}
	return nil, fmt.Errorf("write %s", usages(candidates))
}

func parseSpecOptions(options []string) (cuts, seed uint64, err error) {
	seed = 1
	unset := map[string]*uint64{"cut": &cuts, "seed": &seed}
	for _, option := range options {
		key, text, _ := strings.Cut(option, "=")
		value, err := strconv.ParseUint(text, 10, 64)
		if unset[key] == nil || err != nil {
			return 0, 0, errors.New("the options are /cut=N and /seed=N, each at most once")
		}
		*unset[key] = value
		delete(unset, key)
	}
	return cuts, seed, nil
}

// A size is known before anything is built. It counts in floats, which cannot overflow.
type size struct{ switches, hosts, radix float64 }

func (s size) check() error {
	switch {
	case s.radix > maxNodePorts:
		return fmt.Errorf("a switch would have %.0f ports, and the limit is %d", s.radix, maxNodePorts)
	case s.switches+s.hosts > maxNodes:
		return fmt.Errorf("it has %.0f nodes, and the limit is %d", s.switches+s.hosts, maxNodes)
	case s.switches*s.radix+s.hosts > maxAllPorts:
		return fmt.Errorf("it has more than %d ports, which is the limit", maxAllPorts)
	}
	return nil
}
