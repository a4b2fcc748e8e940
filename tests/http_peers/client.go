// Checks the routes of site.rs with Go's client. Usage: client HTTP_URL HTTPS_URL
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptrace"
	"os"
	"strings"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func expect[T comparable](what string, got, want T) {
	if got != want {
		log.Panicf("%s: got %v, want %v", what, got, want)
	}
}

func text(response *http.Response) string {
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

func main() {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile("cert.pem")))
	check(os.Args[1], "HTTP/1.1", roots)
	check(os.Args[2], "HTTP/1.1", roots)
	check(os.Args[2], "HTTP/2.0", roots)
}

func check(base, proto string, roots *x509.CertPool) {
	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig:       &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2:     proto == "HTTP/2.0",
		ExpectContinueTimeout: time.Hour,
	}}
	request := func(ctx context.Context, method, path string, body io.Reader) *http.Request {
		return must(http.NewRequestWithContext(ctx, method, base+path, body))
	}
	background := context.Background()

	response := must(client.Get(base + "/hello/go"))
	expect("greeting", text(response), "hello, go over "+proto)
	expect("length", response.ContentLength, 23)
	must(http.ParseTime(response.Header.Get("Date")))

	// A reader of unknown length makes the body a stream, which can have trailers.
	upload := strings.Repeat("0123456789", 300_000)
	reused := false
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { reused = info.Reused }}
	echo := request(httptrace.WithClientTrace(background, trace), "POST", "/echo", io.MultiReader(strings.NewReader(upload)))
	echo.Header.Set("Expect", "100-continue")
	echo.Trailer = http.Header{"X-Sum": {"7"}}
	response = must(client.Do(echo))
	expect("echo", text(response) == upload, true)
	expect("trailer", response.Trailer.Get("X-Sum"), "7")
	expect("reuse", reused, true)

	refused := request(background, "POST", "/refuse", strings.NewReader(upload))
	refused.Header.Set("Expect", "100-continue")
	expect("refusal", text(must(client.Do(refused))), "no\n")

	expect("early failure", text(must(client.Get(base+"/fail"))), "500 Internal Server Error\n")
	half, err := io.ReadAll(must(client.Get(base + "/fail?flush")).Body)
	expect("late failure", string(half) == "half" && err != nil, true)

	ctx, cancel := context.WithCancel(background)
	must(client.Do(request(ctx, "GET", "/wait", nil)))
	cancel()
	expect("cancellation", text(must(client.Get(base+"/departure"))), "gone")

	if proto == "HTTP/1.1" {
		upgrade := request(background, "GET", "/upgrade", nil)
		upgrade.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
		conn := must(client.Do(upgrade)).Body.(io.ReadWriteCloser)
		must(io.WriteString(conn, "ping"))
		expect("upgrade", string(must(io.ReadAll(io.LimitReader(conn, 4)))), "ping")
	}
	fmt.Println(proto, "ok")
}
