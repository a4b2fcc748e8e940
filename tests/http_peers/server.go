// Servers of Go's net/http for gonet's client and proxy to call. It prints their URLs and their
// certificate as a line of JSON, and ends with its standard input.
package main

import (
	"compress/gzip"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"
)

func main() {
	plain := httptest.NewServer(site())
	secure := httptest.NewTLSServer(site())
	multiplexed := httptest.NewUnstartedServer(site())
	multiplexed.EnableHTTP2 = true
	multiplexed.StartTLS()
	impatient := httptest.NewUnstartedServer(site())
	impatient.Config.IdleTimeout = 20 * time.Millisecond
	impatient.EnableHTTP2 = true
	impatient.StartTLS()

	json.NewEncoder(os.Stdout).Encode(map[string]string{
		"http1":       plain.URL,
		"https1":      secure.URL,
		"https2":      multiplexed.URL,
		"impatient":   impatient.URL,
		"certificate": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})),
	})
	io.Copy(io.Discard, os.Stdin)
}

func site() http.Handler {
	left := make(chan bool, 16)
	mux := http.NewServeMux()
	mux.HandleFunc("/who", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Proto, " ", r.RemoteAddr)
	})
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Trailer", "Declared-Length")
		w.Write(body)
		w.Header().Set("Declared-Length", fmt.Sprint(r.ContentLength))
	})
	mux.Handle("/moved", http.RedirectHandler("/echo", http.StatusTemporaryRedirect))
	mux.HandleFunc("/gzip", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", r.Header.Get("Accept-Encoding"))
		compressed := gzip.NewWriter(w)
		io.WriteString(compressed, strings.Repeat("words ", 100000))
		compressed.Close()
	})
	mux.HandleFunc("/refuse", func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "too much", http.StatusRequestEntityTooLarge)
	})
	mux.HandleFunc("/cut", func(w http.ResponseWriter, r *http.Request) {
		io.WriteString(w, "part")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	mux.HandleFunc("/stall", func(w http.ResponseWriter, r *http.Request) {
		io.WriteString(w, "first")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		left <- true
	})
	mux.HandleFunc("/left", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, <-left)
	})
	mux.HandleFunc("/upgrade", func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := w.(http.Hijacker).Hijack()
		if err != nil {
			panic(err)
		}
		defer conn.Close()
		io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		io.Copy(conn, buffered)
	})
	return mux
}
