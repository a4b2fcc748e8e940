// Records what Go's net/url does, for tests/http/client/url.rs:
//
//	go run tests/data/http/record_url.go > tests/data/http/url.jsonl
package main

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"strings"
)

type row map[string]any

var out = json.NewEncoder(os.Stdout)

var urls = []string{
	"", "*", "/", "a", "a/b:c", "a:b", ":a", "1a:b", "a_b:c", "?", "?q", "#", "#f", "//h", "//h/p", "///p",
	"http:", "http:/p", "http:p", "http:///users/7", "HTTP://Host/P", "http://h?", "http://h?a?b", "http://h#f?g",
	"mailto:a@b.example?s=1", "file:///etc/a", "postgres://u:p%40ss@h:5432/db?sslmode=off", "a+b-c.d://h",
	"http://h:", "http://h:80", "http://h:080", "http://h:99999", "http://h:x", "http://h:-1", "http://h:+1",
	"http://h:1:2", "http://:80", "http://0x7f.1/", "http://2130706433/", "http://h./", "http://a_b/",
	"http://[::1]", "http://[::1]:81/", "http://[::1", "http://[::1]x", "http://[::1]:x", "http://a[::1]/",
	"http://[name.invalid]/", "http://[1.2.3.4]/", "http://[::ffff:1.2.3.4]/", "http://[]/", "http://[v1.a]/",
	"http://[fe80::1%25lo]/", "http://[fe80::1%lo]/", "http://[fe80::1%25]/", "http://::1/",
	"http://a b/", "http://a\\b/", "http://a|b/", "http://a%41/", "http://a%2fb/", "http://a%zz/",
	"http://b%C3%BCcher.example/", "http://h\\@evil/", "http://h#@evil/", "http://h?@evil/", "http://h/@evil",
	"http://u@h", "http://u:@h", "http://:p@h", "http://@h", "http://u:p:q@h", "http://u@v:p@h", "http://u%zz@h",
	"http://u p@h", "http://ü@h", "http://u[@h", " http://h", "http://h/\t", "http://h/\r\n", "http://h/\x7f",
	"http://h/b/x/../my k", "http://h/a\\b", "http://h/a|b{c}^`\"<>", "http://h/é", "http://h/a%2Fb", "http://h/%7e",
	"http://h/!$&'()*+,;=:@[]~", "http://h//a/./b", "http://h/%", "http://h/%a", "http://h/%zz", "http://h/%ff",
	"http://h/?a='b'&c=%zz&d={|}^`\\[]", "http://h/?UTF-8''a.txt", "http://h/#a b", "http://h/#%zz", "http://h/#a#b",
}

var bases = []string{"http://u:p@a/b/c/d;p?q#f", "http://a", "https://a:1/b//c/", "/b/c"}

var references = []string{
	"g:h", "g", "./g", "g/", "/g", "//g", "?y", "?", "g?y", "#s", "g#s", ";x", "", ".", "./", "..", "../", "../g",
	"../..", "../../g", "../../../../g", "/./g", "/../g", "g.", ".g", "g..", "..g", "./../g", "./g/.", "g/./h",
	"g/../h", "g?y/../x", "g#s/../x", "http:g", "http:/g", "http://g/a/../b", "///g", "//", "a//b", "/..//g", "..//g",
	"%2e%2e/g", "a%2Fb/../c", "\\\\g", "/\\g", "a b", "?f=UTF-8''a.txt", "//v@g", "./a:b", "%zz",
}

var joins = []string{"http://h", "http://h/", "http://h/a?q#f", "http://h/a%20b/", "a", "/a", ""}

var elements = [][]string{
	{}, {""}, {"/"}, {"b"}, {"b/"}, {"/b", "/c"}, {"b/", ""}, {"b//c"}, {".."}, {"../../b"}, {"b", "../"}, {"./b"},
	{"b c"}, {"b?c#d"}, {"b%2Fc"}, {"b:c"}, {"%"},
}

func result(r row, value string, err error) {
	var wrapped *url.Error
	if errors.As(err, &wrapped) {
		err = wrapped.Err
	}
	if err != nil {
		r["err"] = strings.TrimPrefix(err.Error(), "net/url: ")
	} else {
		r["out"] = value
	}
	out.Encode(r)
}

func text(u *url.URL, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return u.String(), nil
}

func main() {
	out.SetEscapeHTML(false)
	for _, in := range urls {
		r := row{"fn": "Parse", "in": in}
		u, err := url.Parse(in)
		if err == nil {
			password, _ := u.User.Password()
			r["parts"] = []string{u.Scheme, u.User.Username(), password, u.Hostname(), u.Port(),
				u.Opaque + u.EscapedPath(), u.RawQuery, u.EscapedFragment()}
		}
		result(r, "", err)
	}
	for _, base := range bases {
		for _, in := range references {
			u, _ := url.Parse(base)
			value, err := text(u.Parse(in))
			result(row{"fn": "Resolve", "base": base, "in": in}, value, err)
		}
	}
	for _, base := range joins {
		for _, in := range elements {
			value, err := url.JoinPath(base, in...)
			result(row{"fn": "JoinPath", "base": base, "in": in}, value, err)
		}
	}
	var every []byte
	for b := range 256 {
		every = append(every, byte(b))
	}
	result(row{"fn": "QueryEscape"}, url.QueryEscape(string(every)), nil)
	result(row{"fn": "PathEscape"}, url.PathEscape(string(every)), nil)
	for _, in := range []string{"", "a+b", "%2B%20", "%9f%01%C3", "é", "%", "a%2", "%+1", "%zzz"} {
		value, err := url.QueryUnescape(in)
		result(row{"fn": "QueryUnescape", "in": in}, hex.EncodeToString([]byte(value)), err)
		value, err = url.PathUnescape(in)
		result(row{"fn": "PathUnescape", "in": in}, hex.EncodeToString([]byte(value)), err)
	}
	for _, in := range []string{"", "a", "=", "&&a=&", "b=2&a=1&b=1", "a=b=c", "a+b=c+d%2B", "v=Ren%E9&%ff=~*"} {
		values, err := url.ParseQuery(in)
		result(row{"fn": "Encode", "in": in}, values.Encode(), err)
	}
}
