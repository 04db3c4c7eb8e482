//! Each core's plans for text statements, by template.

use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashMap;

use super::plan::Plan;
use crate::syntax::Encoding;

/// A plan takes some tens of times the bytes of its template. A cache that passes a bound starts again.
const MAX_PLANS: usize = 4096;
const MAX_TOTAL_BYTES: usize = 1 << 20;
const MAX_TEMPLATE_BYTES: usize = 64 << 10;

#[derive(Default)]
struct Cache {
    plans: HashMap<Box<[u8]>, Rc<Plan>>,
    bytes: usize,
    key: Vec<u8>,
}

thread_local!(static CACHE: RefCell<Cache> = RefCell::default());

/// Everything that a plan's meaning depends on, but the catalog.
#[derive(Clone, Copy)]
pub struct PlanKey<'a> {
    pub template: &'a [u8],
    pub database: Option<&'a str>,
    pub encoding: Encoding,
    pub full_group_by: bool,
}

impl PlanKey<'_> {
    #[inline]
    fn with_cache<R>(self, f: impl FnOnce(&mut Cache) -> R) -> Option<R> {
        (self.template.len() <= MAX_TEMPLATE_BYTES).then(|| {
            CACHE.with_borrow_mut(|cache| {
                cache.key.clear();
                cache.key.extend_from_slice(self.database.unwrap_or_default().as_bytes());
                // No name holds a zero byte.
                cache.key.extend_from_slice(&[
                    0,
                    self.encoding.client as u8,
                    self.encoding.connection as u8,
                    self.full_group_by.into(),
                ]);
                cache.key.extend_from_slice(self.template);
                f(cache)
            })
        })
    }

    #[inline]
    pub fn get(self) -> Option<Rc<Plan>> {
        self.with_cache(|cache| cache.plans.get(cache.key.as_slice()).cloned()).flatten()
    }

    pub fn put(self, plan: &Rc<Plan>) {
        self.with_cache(|cache| {
            if cache.plans.len() == MAX_PLANS || cache.bytes > MAX_TOTAL_BYTES {
                cache.plans.clear();
                cache.bytes = 0;
            }
            cache.bytes += cache.key.len();
            cache.plans.insert(cache.key.as_slice().into(), plan.clone());
        });
    }
}
