// An HTTP server that makes a query for each request. Only this file needs lib/pq.

//go:build postgres

package main

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"os"

	_ "github.com/lib/pq"
)

func init() {
	programs["postgres-server"] = postgresServer
}

func postgresServer(a args) error {
	db, err := sql.Open("postgres", os.Getenv(upstreamVariable))
	if err != nil {
		return err
	}
	if err := fillPool(db, a.count); err != nil {
		return err
	}
	// A prepared statement takes one round trip, as gonet's does. db.QueryRow would take two.
	statement, err := db.Prepare("SELECT $1::text FROM pg_sleep($2)")
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /hello/{name}", func(w http.ResponseWriter, r *http.Request) {
		var name string
		row := statement.QueryRowContext(r.Context(), r.PathValue("name"), query.Seconds())
		if err := row.Scan(&name); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		setPlainText(w)
		fmt.Fprintf(w, "hello, %s\n", name)
	})
	return serveHTTP(mux)
}

// fillPool opens count connections and keeps them, so that no login is measured.
func fillPool(db *sql.DB, count int) error {
	db.SetMaxOpenConns(count)
	db.SetMaxIdleConns(count)
	for range count {
		conn, err := db.Conn(context.Background())
		if err != nil {
			return err
		}
		defer conn.Close()
	}
	return nil
}
