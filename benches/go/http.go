// The HTTP server, client and reverse proxy.

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
)

func newServer(handler http.Handler) *http.Server {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: idleTimeout,
		ReadTimeout:       idleTimeout,
		WriteTimeout:      idleTimeout,
		IdleTimeout:       idleTimeout,
		Protocols:         new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}

func serveHTTP(handler http.Handler) error {
	l, err := listen()
	if err != nil {
		return err
	}
	return newServer(handler).Serve(l)
}

func httpServer(args) error {
	return serveHTTP(routes(os.Getenv(filesVariable)))
}

func httpsServer(args) error {
	l, err := listen()
	if err != nil {
		return err
	}
	files := os.Getenv(filesVariable)
	return newServer(routes(files)).ServeTLS(l, files+"/certificate.pem", files+"/key.pem")
}

// transport keeps a connection for each of count callers. The default keeps two.
func transport(count int) *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: count}
}

func httpProxy(a args) error {
	upstream, err := url.Parse(os.Getenv(upstreamVariable))
	if err != nil {
		return err
	}
	return serveHTTP(&httputil.ReverseProxy{
		Transport: transport(a.count),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			r.SetXForwarded()
		},
	})
}

func httpClient(a args) error {
	client := &http.Client{Transport: transport(a.count), Timeout: idleTimeout}
	failures := make(chan error)
	for name := range a.count {
		go func() { failures <- greetRepeatedly(client, name) }()
	}
	announceRunning()
	return <-failures
}

func greetRepeatedly(client *http.Client, name int) error {
	address := fmt.Sprintf("%s/hello/%d", os.Getenv(upstreamVariable), name)
	expected := fmt.Sprintf("hello, %d\n", name)
	for {
		response, err := client.Get(address)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil {
			return err
		}
		if string(body) != expected {
			return fmt.Errorf("a reply is wrong: %q", body)
		}
	}
}
