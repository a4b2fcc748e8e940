// Records what Go's ServeMux does, for tests/http/mux.rs:
//
//	go run tests/data/http/record_mux.go > tests/data/http/mux.jsonl
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
)

var syntax = []string{
	"", " ", "/", " /", "GET /", "GET\t/a", "GET  \t /a", "get /a", "GET", "GET ", "GET/a", "G@T /a",
	"A\tB /a", "PROPFIND /a", "a.example", "a.example/", "GET a.example/b", "a.example:80/", "{x}/a",
	"a{x}/", "/a b", "GET /a b", "/{x}", "/{x}/{y}", "/{x}/{x}", "/{x}/{x...}", "/{x...}", "/{x...}/",
	"/{x...}/a", "/{...}", "/{...}/a", "/{}", "/{$}", "/{$}/", "/{$}/a", "/a/{$}", "/{$...}", "/a{x}",
	"/{x}a", "/{x", "/x}", "/{", "/{{x}}", "/{x}{y}", "/{1}", "/{x1}", "/{_}", "/{a-b}", "/{a.b}",
	"/{é}", "/{x..}", "/{x....}", "GET /{ x}", "/%", "/%zz", "/%41", "/%7Bx%7D", "//", "/a//b", "/a/./b",
	"GET //", "GET /a//b", "GET /a/./b", "GET /a/..", "GET /.a", "GET /a/...", "CONNECT /a//b",
}

var shapes = []string{
	"/", "/{$}", "/a", "/b", "/%61", "/{x}", "/{x...}", "/a/", "/a/{$}", "/{x}/", "/{x}/{$}", "/a/b",
	"/a/{x}", "/{x}/b", "/{x}/{y}", "/a/{x...}", "/{x}/{y...}", "/a/b/", "/{x}/b/", "/a/{x}/c", "/{x}/b/c",
}

var prefixes = []string{"", "GET ", "HEAD ", "POST ", "h.example", "GET h.example"}

var muxes = [][]string{
	{},
	{"/"},
	{"/{$}", "/a", "/a/", "/a/b", "/c/{$}", "/d/{x}/", "/e/{rest...}"},
	{"GET /a", "POST /a", "HEAD /c", "GET /c", "DELETE /a/{x}", "PUT /a/b/", "PROPFIND /d/{x}/{y...}"},
	{"/{x}", "/a", "/{x}/{y}", "/a/{y}", "/a/b/c", "/{x}/{y}/{z}/{rest...}"},
	{"/a/b/d", "/a/{x}/c", "/{x}/{y}/{z}", "/"},
	{"GET /", "GET /a/", "POST /a/{x}", "GET /a/b/c/", "CONNECT /a"},
	{"h.example/", "GET h.example/a/{x}", "/a/b", "POST /c/", "other.example/c/", "::1/a", "h.example:8080/c"},
	{"POST h.example/a", "GET /a", "PUT other.example/a/", "CONNECT /c/", "CONNECT /a/../c"},
	{"/%61/b", "GET /a b", "/a%2Fb", "/%7Bx%7D", "/é", "/d/{x}", "/e/{rest...}", "/.a/", "/100%"},
}

var paths = []string{
	"/", "/a", "/a/", "/a/b", "/a/b/", "/a/b/c", "/a/b/d", "/a/z/c", "/a/b/c/d/e/", "/A", "/ab", "/c", "/c/",
	"/c/x", "/c?q=1&r=%20", "/d", "/d/1", "/d/1/", "/d/1/2/3", "/e", "/e/", "/e/x/y/", "/e/x%2Fy/%20z",
	"//", "//a", "//other.example/", "/a//b", "/a/.", "/a/./", "/a/..", "/a/../c", "/../../a?q", "/a/b/../../e",
	"/.a", "/...", "/%61", "/%61/%62", "/a%20b", "/a%2Fb", "/a%2fb", "/a/%2F", "/a/%2e%2e", "/%7Bx%7D",
	"/%C3%A9", "/d/%C3%A9+%25", "/d/a;b=c", "/100%25",
}

// Requests that are tried with each method, and for each host.
var few = []string{"/", "/a", "/a/b", "/c", "/d/1/2", "/a/../c"}

func main() {
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)

	reason := regexp.MustCompile(`^parsing ".*?": (at offset \d+: )?`)
	for _, pattern := range syntax {
		refusal := reason.ReplaceAllString(register(pattern), "")
		out.Encode([]any{"syntax", pattern, refusal})
	}

	// Each row has a character for each pattern, in the order of the rows: x if the two conflict.
	var all []string
	for _, prefix := range prefixes {
		for _, shape := range shapes {
			all = append(all, prefix+shape)
		}
	}
	for _, first := range all {
		row := ""
		for _, second := range all {
			row += map[bool]string{true: ".", false: "x"}[register(first, second) == ""]
		}
		out.Encode([]any{"conflicts", first, row})
	}

	for _, patterns := range muxes {
		out.Encode([]any{"mux", patterns})
		mux := http.NewServeMux()
		for _, pattern := range patterns {
			mux.HandleFunc(pattern, describe)
		}
		ask := func(method, host, target string) {
			out.Encode([]any{"request", method, host, target, answer(mux, method, host, target)})
		}
		for _, path := range paths {
			ask("GET", "any.example", path)
		}
		for _, path := range few {
			for _, method := range []string{"HEAD", "POST", "PROPFIND", "CONNECT"} {
				ask(method, "h.example", path)
			}
			if strings.Contains(strings.Join(patterns, ""), ".example") {
				for _, host := range []string{"h.example", "h.example:8080", "H.example", "other.example", "[::1]:80"} {
					ask("GET", host, path)
				}
			}
		}
		ask("CONNECT", "h.example:443", "h.example:443")
		ask("GET", "any.example", "http://h.example/a/b")
		ask("GET", "any.example", "*")
	}
}

// register returns the text of the panic, if there is one.
func register(patterns ...string) (refusal string) {
	defer func() {
		if cause := recover(); cause != nil {
			refusal = fmt.Sprint(cause)
		}
	}()
	mux := http.NewServeMux()
	for _, pattern := range patterns {
		mux.HandleFunc(pattern, describe)
	}
	return ""
}

func describe(w http.ResponseWriter, r *http.Request) {
	matched := r.Pattern
	for _, name := range []string{"x", "y", "z", "rest"} {
		if value := r.PathValue(name); value != "" {
			matched += fmt.Sprintf(" %s=%s", name, value)
		}
	}
	w.Header().Set("Matched", matched)
}

// answer gives the status, and then the match, the Location or the Allow header.
func answer(mux *http.ServeMux, method, host, target string) string {
	head := fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s\r\n\r\n", method, target, host)
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(head)))
	if err != nil {
		panic(err)
	}
	w := httptest.NewRecorder()
	mux.ServeHTTP(w, r)
	h := w.Header()
	return strings.TrimSpace(fmt.Sprint(w.Code, " ", h.Get("Matched"), h.Get("Location"), h.Get("Allow")))
}
