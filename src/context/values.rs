//! The values of a context: a list that shares its tail with the context's ancestors.

use std::any::Any;
use std::iter;
use std::sync::Arc;

use super::nested::drop_nested;

#[derive(Clone, Default)]
pub(super) struct Values(Option<Arc<Entry>>);

struct Entry {
    value: Box<dyn Any + Send + Sync>,
    older: Values,
}

impl Values {
    pub(super) fn with(&self, value: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(Entry {
            value: Box::new(value),
            older: self.clone(),
        })))
    }

    pub(super) fn get<T: Any>(&self) -> Option<&T> {
        iter::successors(self.0.as_deref(), |entry| entry.older.0.as_deref())
            .find_map(|entry| entry.value.downcast_ref())
    }
}

impl Drop for Values {
    /// A loop, since the list may be longer than a stack is deep.
    fn drop(&mut self) {
        while let Some(mut entry) = self.0.take().and_then(Arc::into_inner) {
            self.0 = entry.older.0.take();
            drop_nested(entry.value);
        }
    }
}
