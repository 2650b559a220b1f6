package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/weft-sm/weft/internal/text/textfile"
)

// Etcd is the etcd_* options.
type Etcd struct {
	Endpoints         []string
	Prefix            string
	CACert, Cert, Key string
	User, Password    string
}

func etcdOptions(e *Etcd) table {
	t := table{
		honour("etcd_endpoints", endpoints(&e.Endpoints), null, "URLs of the etcd through which managers share their state, separated by commas").flag("etcd_endpoints", ""),
		honour("etcd_prefix", text(&e.Prefix, "TEXT"), "/weft", "what this subnet's keys in etcd begin with; each subnet needs its own").flag("etcd_prefix", ""),
		honour("etcd_cacert", text(&e.CACert, "FILE"), null, "certificates by which to verify etcd; else the system's"),
		honour("etcd_cert", text(&e.Cert, "FILE"), null, "certificate to show to etcd"),
		honour("etcd_key", text(&e.Key, "FILE"), null, "private key of etcd_cert"),
		honour("etcd_user", text(&e.User, "NAME"), null, "user to log in to etcd as"),
		{name: "etcd_password", value: text(&e.Password, "TEXT"), initial: null, help: "password of etcd_user", secret: true},
	}
	for _, o := range t {
		o.weftOnly().atStart()
	}
	return t
}

func endpoints(field *[]string) *value {
	return bind(field, "URLS", func(s string) (urls []string, err error) {
		if s == null {
			return nil, nil
		}
		for _, word := range strings.Fields(strings.ReplaceAll(s, ",", " ")) {
			u, err := url.Parse(strings.TrimSuffix(word, "/"))
			switch {
			case strings.Contains(word, "@"):
				return nil, errors.New("give the user and password as etcd_user and etcd_password")
			case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Path+u.RawQuery != "":
				return nil, fmt.Errorf("%s is not http://HOST:PORT or https://HOST:PORT", textfile.Quote(word))
			case len(urls) > 0 && !strings.HasPrefix(urls[0], u.Scheme+":"):
				return nil, errors.New("all must be http, or all https")
			}
			urls = append(urls, u.Scheme+"://"+net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "2379")))
		}
		return urls, nil
	}, func(urls []string) string { return orNull(strings.Join(urls, ",")) })
}

// checkEtcd refuses options that would leave the connection less safe than they suggest.
func (l *loader) checkEtcd() error {
	c, e := l.config, l.config.Etcd
	if len(e.Endpoints) == 0 {
		if e.CACert+e.Cert+e.Key+e.User+e.Password != "" || c.Changed("etcd_prefix") {
			l.warn("etcd_endpoints", "it is not set, so the other etcd_* options have no effect")
		}
		return nil
	}
	plain := strings.HasPrefix(e.Endpoints[0], "http:")
	switch {
	case plain && e.CACert+e.Cert+e.Key != "":
		return fmt.Errorf("%s: etcd_cacert, etcd_cert and etcd_key need https", c.Where("etcd_endpoints"))
	case (e.User == "") != (e.Password == ""):
		return fmt.Errorf("%s: give both etcd_user and etcd_password, or neither", c.Where("etcd_user"))
	}
	for _, endpoint := range e.Endpoints {
		host, _, _ := net.SplitHostPort(strings.TrimPrefix(endpoint, "http://"))
		if plain && host != "localhost" && !net.ParseIP(host).IsLoopback() {
			l.warn("etcd_endpoints", "without https, whoever can reach etcd or its traffic can change tenants and tokens")
			break
		}
	}
	return nil
}

// alike are the options, other than keys, that all managers of a subnet should have in common.
var alike = []string{
	"subnet_prefix", "lmc", "lmc_esp0", "m_key_per_port", "m_key_protection_level", "part_enforce", "no_partition_enforcement",
	"part_enforce_overflow", "allow_both_pkeys", "qos", "routing_engine", "routing_vls", "virt_enabled",
}

// Alike returns those options' values.
func (c *Config) Alike() map[string]string {
	values, options := map[string]string{}, c.options()
	for _, name := range alike {
		values[name] = c.spell(options.find(name), false)
	}
	return values
}
