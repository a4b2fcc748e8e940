// The HTTP server's routes.

package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

// large is filled when a server starts, so that it weighs on no other program.
var large []byte

func routes(files string) *http.ServeMux {
	large = bytes.Repeat([]byte("x"), mebibyte)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /hello/{name}", greet)
	mux.Handle("GET /block/{name}", greetAfter(func() { block(query) }))
	mux.Handle("GET /block-briefly/{name}", greetAfter(func() { block(300 * time.Microsecond) }))
	mux.Handle("GET /block-rarely/{name}", greetAfter(blockRarely))
	mux.Handle("GET /compute/{name}", greetAfter(func() { work(100_000) }))
	mux.HandleFunc("GET /endless/{name}", endless)
	mux.HandleFunc("GET /events", events)
	mux.HandleFunc("GET /query", queryValues)
	mux.HandleFunc("POST /upload", upload)
	mux.HandleFunc("GET /download", download)
	mux.Handle("GET /files/", http.StripPrefix("/files", http.FileServer(http.Dir(files))))
	return mux
}

func setPlainText(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain")
}

func greet(w http.ResponseWriter, r *http.Request) {
	setPlainText(w)
	fmt.Fprintf(w, "hello, %s\n", r.PathValue("name"))
}

func greetAfter(task func()) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		task()
		greet(w, r)
	}
}

var rareRequests atomic.Uint64

func blockRarely() {
	if rareRequests.Add(1)%200 == 0 {
		block(100 * time.Millisecond)
	}
}

func endless(w http.ResponseWriter, _ *http.Request) {
	setPlainText(w)
	for {
		if _, err := w.Write(large[:4096]); err != nil {
			return
		}
	}
}

func events(w http.ResponseWriter, _ *http.Request) {
	setPlainText(w)
	for range 100 {
		w.Write(large[:64])
		w.(http.Flusher).Flush()
	}
}

func queryValues(w http.ResponseWriter, r *http.Request) {
	setPlainText(w)
	values := r.URL.Query()
	for _, name := range []string{"c", "g", "k", "o", "s"} {
		io.WriteString(w, values.Get(name))
	}
}

func upload(w http.ResponseWriter, r *http.Request) {
	received, _ := io.Copy(io.Discard, r.Body)
	setPlainText(w)
	fmt.Fprintln(w, received)
}

func download(w http.ResponseWriter, _ *http.Request) {
	setPlainText(w)
	w.Header().Set("Content-Length", strconv.Itoa(len(large)))
	w.Write(large)
}
