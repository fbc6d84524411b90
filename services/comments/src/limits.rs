//! How often a user, and an address, may write. A minute begins with its first write.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::Site;
use crate::problem::{Outcome, Problem};

const MINUTE: Duration = Duration::from_mins(1);
/// An address may write as often as so many users.
const USERS_OF_AN_ADDRESS: u32 = 10;

/// Gives the place of the first key that is over its limit, and the milliseconds that it has left.
const COUNT: &str = "for place, key in ipairs(KEYS) do
  local count = redis.call('INCR', key)
  if count == 1 then redis.call('PEXPIRE', key, 60000) end
  if count > tonumber(ARGV[place]) then return {place - 1, redis.call('PTTL', key)} end
end";

/// This process's own counts, which hold while Redis doesn't.
pub struct Counts(moka::sync::Cache<String, Arc<(Instant, AtomicU32)>>);

impl Default for Counts {
    fn default() -> Self {
        let counts = moka::sync::Cache::builder().max_capacity(200_000).time_to_live(MINUTE);
        Self(counts.eviction_policy(moka::policy::EvictionPolicy::lru()).build())
    }
}

impl Counts {
    fn count(&self, limits: &[(String, u32)]) -> Option<(usize, u64)> {
        limits.iter().enumerate().find_map(|(place, (key, most))| {
            let (began, count) =
                &*self.0.get_with_by_ref(key, || Arc::new((Instant::now(), 0.into())));
            (count.fetch_add(1, Relaxed) >= *most)
                .then(|| (place, MINUTE.saturating_sub(began.elapsed()).as_millis() as u64))
        })
    }
}

/// One subscriber has a whole IPv6 /64.
pub fn subscriber(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V6(it) => format!("{:x}", it.to_bits() >> 64),
        other => other.to_string(),
    }
}

impl Site {
    /// What a user is refused does not count against their address, which others may share.
    pub(crate) async fn count_write(&self, user: &str, address: IpAddr) -> Outcome<()> {
        let address = subscriber(address);
        let most = self.settings().writes_per_minute;
        let limits = [
            (format!("user:{user}"), most),
            (format!("address:{address}"), most.saturating_mul(USERS_OF_AN_ADDRESS)),
        ];
        let mut over = self.counts.count(&limits);
        if let Some(peers) = &self.peers {
            let (keys, most) = (
                limits.each_ref().map(|it| peers.key("writes", &it.0)),
                limits.each_ref().map(|it| it.1),
            );
            let shared =
                peers.ask(redis::pipe().cmd("EVAL").arg(COUNT).arg(2).arg(&keys).arg(&most)).await;
            over = shared.map_or(over, |(shared,)| shared);
        }
        over.map_or(Ok(()), |(place, millis)| {
            let detail = format!(
                "{} may write {} times a minute",
                ["a user", "an address"][place % 2],
                limits[place % 2].1
            );
            Err(Problem::too_many(detail, millis.div_ceil(1000).max(1)))
        })
    }
}
