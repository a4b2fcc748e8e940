//! The keys and their values.

use std::collections::HashMap;
use std::sync::Arc;

use gonet::sync::Mutex;

use crate::reply::Reply;

const MAX_BYTES: usize = 64 << 20;
/// About what the table spends on an entry, so that tiny ones count too.
const ENTRY_OVERHEAD: usize = 64;

#[derive(Default)]
pub(crate) struct Store(Mutex<Table>);

impl Store {
    pub(crate) fn get(&self, key: &[u8]) -> Reply {
        let value = self.0.lock().values.get(key).cloned();
        value.map_or(Reply::Nil, Reply::Bulk)
    }

    pub(crate) fn set(&self, key: &[u8], value: &[u8]) -> Reply {
        let stored = self.0.lock().insert(key, value);
        stored.err().unwrap_or(Reply::Status("OK"))
    }

    pub(crate) fn delete(&self, keys: &[Vec<u8>]) -> Reply {
        let mut table = self.0.lock();
        Reply::count(keys.iter().filter(|key| table.remove(key)).count())
    }

    pub(crate) fn increment(&self, key: &[u8]) -> Reply {
        let mut table = self.0.lock();
        let value = table.values.get(key).map_or(&b"0"[..], |value| value);
        let Ok(Ok(n)) = str::from_utf8(value).map(str::parse::<i64>) else {
            return Reply::error("value is not an integer or out of range");
        };
        let Some(n) = n.checked_add(1) else {
            return Reply::error("increment or decrement would overflow");
        };
        let stored = table.insert(key, n.to_string().as_bytes());
        stored.err().unwrap_or(Reply::Integer(n))
    }
}

#[derive(Default)]
struct Table {
    values: HashMap<Vec<u8>, Arc<[u8]>>,
    /// The sum of the entries' costs.
    bytes: usize,
}

impl Table {
    fn insert(&mut self, key: &[u8], value: &[u8]) -> Result<(), Reply> {
        let freed = self.values.get(key).map_or(0, |old| cost(key, old));
        let bytes = self.bytes - freed + cost(key, value);
        if bytes > MAX_BYTES {
            let message = format!("OOM keys and values are limited to {MAX_BYTES} bytes");
            return Err(Reply::Error(message));
        }
        self.bytes = bytes;
        self.values.insert(key.to_vec(), value.into());
        Ok(())
    }

    fn remove(&mut self, key: &[u8]) -> bool {
        let old = self.values.remove(key);
        old.inspect(|old| self.bytes -= cost(key, old)).is_some()
    }
}

fn cost(key: &[u8], value: &[u8]) -> usize {
    ENTRY_OVERHEAD + key.len() + value.len()
}
