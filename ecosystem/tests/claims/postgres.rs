//! The pool, against the server that `.ci/with-postgres` starts.

use std::collections::HashSet;
use std::env;
use std::process::Command;
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use gonet::context::{self, Context};
use gonet::tls::ClientConfig;
use gonet::{go, time};
use gonet_ecosystem::postgres::{Error, Pool, PoolBuilder, SqlState};

use crate::child::{join, succeeds};

/// The test that restarts the server has it alone.
static SERVER: RwLock<()> = RwLock::new(());
static CTX: Context = Context::background();

fn beside_the_server(scenario: fn() -> Result<()>) {
    let _shared = SERVER.read().unwrap_or_else(PoisonError::into_inner);
    succeeds(scenario);
}

fn setting(name: &str) -> Result<String> {
    env::var(name).context("run this under .ci/with-postgres")
}

/// A builder whose sessions carry this process's id as their name.
fn builder(options: &str) -> Result<PoolBuilder> {
    let (url, id) = (setting("DATABASE_URL")?, std::process::id());
    Ok(Pool::builder(&format!(
        "{url}?application_name={id}{options}"
    )))
}

/// A pool of one connection, which has an empty table `items`.
fn with_items() -> Result<Pool> {
    let schema = format!("test_{}", std::process::id());
    let db = builder(&format!("&options=-csearch_path%3D{schema}"))?;
    let db = db.max_conns(1).build()?;
    let create = format!("CREATE SCHEMA {schema}; CREATE TABLE items (id int PRIMARY KEY)");
    db.batch_execute(&CTX, &create)?;
    Ok(db)
}

fn count_items(db: &Pool) -> Result<i64> {
    Ok(db
        .query_one(&CTX, "SELECT count(*) FROM items", &[])?
        .get(0))
}

fn backend(db: &Pool) -> Result<i32> {
    Ok(db.query_one(&CTX, "SELECT pg_backend_pid()", &[])?.get(0))
}

/// Waits until so many of this process's sessions are in `pg_sleep`.
fn wait_for_sleepers(count: i64) -> Result<()> {
    let observer = Pool::new(&setting("DATABASE_URL")?)?;
    let sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name = $1 AND wait_event = 'PgSleep'";
    let id = std::process::id().to_string();
    while observer.query_one(&CTX, sql, &[&id])?.get::<_, i64>(0) != count {
        time::sleep(Duration::from_millis(5));
    }
    Ok(())
}

#[test]
fn values_go_apart_from_the_text_and_errors_name_their_cause() {
    beside_the_server(|| {
        let db = with_items()?;
        let before = backend(&db)?;
        let text = "'); DROP TABLE items; --".repeat(100_000);
        let echoed = db.query_one(&CTX, "SELECT $1::text", &[&text])?;
        assert!(echoed.get::<_, &str>(0) == text);
        let insert = "INSERT INTO items SELECT generate_series(1, $1::int)";
        assert_eq!(db.execute(&CTX, insert, &[&20_000])?, 20_000);
        assert_eq!(db.query(&CTX, "SELECT * FROM items", &[])?.len(), 20_000);
        assert!(db.query_opt(&CTX, "SELECT WHERE false", &[])?.is_none());

        let error = db.execute(&CTX, insert, &[&1]).unwrap_err();
        assert_eq!(error.code(), Some(&SqlState::UNIQUE_VIOLATION));
        assert!(error.to_string().contains("duplicate key"), "{error}");
        db.query_one(&CTX, "SELECT * FROM items", &[]).unwrap_err();
        db.execute(&CTX, insert, &[&"one"]).unwrap_err();
        assert_eq!(backend(&db)?, before, "an error cost the connection");
        Ok(())
    });
}

#[test]
fn a_transaction_rolls_back_unless_it_is_committed() {
    beside_the_server(|| {
        let db = with_items()?;
        let before = backend(&db)?;
        let insert = |db: &Pool| {
            let mut tx = db.begin(&CTX)?;
            tx.execute(&CTX, "INSERT INTO items VALUES (1)", &[])?;
            anyhow::Ok(tx)
        };
        drop(insert(&db)?);
        assert_eq!(count_items(&db)?, 0);

        let mut failed = insert(&db)?;
        failed.batch_execute(&CTX, "SELECT 1 / 0").unwrap_err();
        let error = failed.commit(&CTX).unwrap_err();
        assert_eq!(error.code(), Some(&SqlState::IN_FAILED_SQL_TRANSACTION));
        assert_eq!(count_items(&db)?, 0);

        let (ended, cancel) = CTX.with_cancel();
        cancel.cancel();
        insert(&db)?.commit(&ended).unwrap_err();
        assert_eq!((count_items(&db)?, backend(&db)?), (0, before));

        let tx = insert(&db)?;
        let panicking = go(move || {
            let _tx = tx;
            panic!("in a transaction");
        });
        assert!(panicking.join().is_err());
        assert_eq!(count_items(&db)?, 0);

        insert(&db)?.commit(&CTX)?;
        assert_eq!(count_items(&db)?, 1);
        Ok(())
    });
}

#[test]
fn a_transaction_that_sql_leaves_open_never_reaches_the_next_caller() {
    beside_the_server(|| {
        let db = with_items()?;
        let before = backend(&db)?;
        let failing = "BEGIN; INSERT INTO items VALUES (1); SELECT 1 / 0; COMMIT";
        db.batch_execute(&CTX, failing).unwrap_err();
        assert_eq!(count_items(&db)?, 0);
        db.batch_execute(&CTX, "BEGIN; INSERT INTO items VALUES (1)")?;
        assert_eq!(count_items(&db)?, 0);

        db.execute(&CTX, "START TRANSACTION", &[])?;
        db.execute(&CTX, "INSERT INTO items VALUES (1)", &[])?;
        db.batch_execute(&CTX, "ROLLBACK")?;
        assert_eq!((count_items(&db)?, backend(&db)?), (1, before));
        Ok(())
    });
}

#[test]
fn a_statement_is_prepared_once_and_again_when_the_schema_changes() {
    beside_the_server(|| {
        let db = with_items()?;
        db.execute(&CTX, "INSERT INTO items VALUES (1)", &[])?;
        let columns = || anyhow::Ok(db.query_one(&CTX, "SELECT * FROM items", &[])?.len());
        assert_eq!((columns()?, columns()?), (1, 1));
        let runs =
            "SELECT generic_plans + custom_plans FROM pg_prepared_statements WHERE statement = $1";
        let runs = db.query_one(&CTX, runs, &[&"SELECT * FROM items"])?;
        assert_eq!(runs.get::<_, i64>(0), 2);
        db.batch_execute(&CTX, "ALTER TABLE items ADD name text")?;
        assert_eq!(columns()?, 2);
        db.batch_execute(&CTX, "DEALLOCATE ALL")?;
        assert_eq!(columns()?, 2);

        for number in 0..600 {
            db.query(&CTX, &format!("SELECT {number}"), &[])?;
        }
        assert!(db.query(&CTX, "TABLE pg_prepared_statements", &[])?.len() <= 257);
        Ok(())
    });
}

fn cancels_on_the_server(builder: PoolBuilder) -> Result<()> {
    let db = builder.max_conns(1).build()?;
    let (ctx, cancel) = CTX.with_cancel();
    let mut tx = db.begin(&ctx)?;
    let sleeping = go(move || (tx.execute(&ctx, "SELECT pg_sleep(600)", &[]), tx));
    wait_for_sleepers(1)?;

    let (soon, _) = CTX.with_timeout(Duration::from_millis(5));
    let waited = db.conn(&soon);
    assert!(matches!(
        waited,
        Err(Error::Context(context::Error::DeadlineExceeded))
    ));

    cancel.cancel();
    let (result, tx) = join(sleeping);
    assert!(matches!(
        result,
        Err(Error::Context(context::Error::Canceled))
    ));
    wait_for_sleepers(0)?;
    backend(&db)?;
    assert!(matches!(tx.commit(&CTX), Err(Error::Closed)));
    Ok(())
}

#[test]
fn a_context_cancels_the_statement_on_the_server() {
    beside_the_server(|| cancels_on_the_server(builder("")?));
}

#[test]
fn tls_is_verified_and_carries_a_cancellation_too() {
    beside_the_server(|| {
        let uses_tls = |builder: PoolBuilder| {
            let sql = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
            anyhow::Ok(
                builder
                    .build()?
                    .query_one(&CTX, sql, &[])?
                    .get::<_, bool>(0),
            )
        };
        let trust = ClientConfig::trusting_pem_file(setting("DATABASE_CERT")?)?;
        assert!(!uses_tls(builder("")?)?);
        assert!(uses_tls(builder("")?.tls(trust.clone()))?);
        for mode in ["&sslmode=require", "&sslmode=verify-full"] {
            let refusal = uses_tls(builder(mode)?).unwrap_err().to_string();
            assert!(refusal.contains("certificate"), "{refusal}");
        }
        cancels_on_the_server(builder("")?.tls(trust))
    });
}

#[test]
fn a_url_can_name_a_unix_socket_and_several_hosts() {
    beside_the_server(|| {
        let (url, socket) = (setting("DATABASE_URL")?, setting("DATABASE_SOCKET")?);
        let hosts = format!("%2Fnowhere,{}", socket.replace('/', "%2F"));
        let url = url.replace("127.0.0.1", &hosts);
        let port = url.rsplit([':', '/']).nth(1).context("no port")?;
        let url = url.replace("nowhere", &format!("nowhere:{port}"));
        let db = Pool::new(&format!("{url}?target_session_attrs=read-write"))?;
        let row = db.query_one(&CTX, "SELECT inet_client_addr() IS NULL", &[])?;
        assert!(row.get::<_, bool>(0));

        let replica = Pool::new(&format!("{url}?target_session_attrs=read-only"))?;
        let refusal = replica.conn(&CTX).unwrap_err().to_string();
        assert!(refusal.contains("target_session_attrs"), "{refusal}");
        let refusal = builder("&password=wrong")?.build()?.conn(&CTX).unwrap_err();
        assert_eq!(refusal.code(), Some(&SqlState::INVALID_PASSWORD));
        Pool::new("user=nobody").unwrap_err();
        Ok(())
    });
}

#[test]
fn an_old_connection_is_replaced() {
    beside_the_server(|| {
        let db = builder("")?.max_lifetime(Duration::from_nanos(1)).build()?;
        assert_ne!(backend(&db)?, backend(&db)?);
        Ok(())
    });
}

#[test]
fn zero_is_no_lifetime_and_the_default_size() {
    beside_the_server(|| {
        let db = builder("")?
            .max_lifetime(Duration::ZERO)
            .max_conns(0)
            .build()?;
        assert_eq!(backend(&db)?, backend(&db)?);
        Ok(())
    });
}

#[test]
fn six_hundred_clients_share_twenty_connections() {
    beside_the_server(|| {
        let db = builder("")?.max_conns(20).build()?;
        let clients = (0..600).map(|client: i32| {
            let db = db.clone();
            go(move || {
                let sql = "SELECT $1::int, pg_backend_pid(), pg_sleep(0.005)";
                let mut tx = db.begin(&CTX)?;
                let row = tx.query_one(&CTX, sql, &[&client])?;
                tx.commit(&CTX)?;
                assert_eq!(row.get::<_, i32>(0), client);
                anyhow::Ok(row.get::<_, i32>(1))
            })
        });
        let clients = Vec::from_iter(clients);
        let backends: HashSet<_> = clients.into_iter().map(join).collect::<Result<_>>()?;
        assert_eq!(backends.len(), 20);
        assert!(tokio::runtime::Handle::try_current().is_err());
        Ok(())
    });
}

#[test]
fn a_restart_fails_only_the_calls_that_were_under_way() {
    let _alone = SERVER.write().unwrap_or_else(PoisonError::into_inner);
    succeeds(|| {
        let trust = ClientConfig::trusting_pem_file(setting("DATABASE_CERT")?)?;
        let pools = [builder("")?.build()?, builder("")?.tls(trust).build()?];
        let mut sleepers = Vec::new();
        for db in pools.clone() {
            drop([db.conn(&CTX)?, db.conn(&CTX)?, db.conn(&CTX)?]);
            sleepers.push(go(move || db.execute(&CTX, "SELECT pg_sleep(600)", &[])));
        }
        wait_for_sleepers(2)?;

        let mut restart = Command::new(setting("DATABASE_RESTART")?);
        ensure!(gonet::blocking(|| restart.status())?.success());
        for (db, sleeper) in pools.iter().zip(sleepers) {
            let error = join(sleeper).unwrap_err();
            assert_eq!(error.code(), Some(&SqlState::ADMIN_SHUTDOWN), "{error}");
            backend(db)?;
        }
        Ok(())
    });
}
