//! Limits the events of one source about one object, as upstream's recorder does: a burst, then a trickle.

use std::time::Duration;

use coracle_model::Text;
use coracle_model::time::{self, Timestamp};

use super::recent::Recent;

const BURST: u32 = 25;
const REFILL_INTERVAL: Duration = Duration::from_secs(300);

/// The object's UID, and the events' severity.
type Subject = (Text, &'static str);

/// For each subject, the time at which its allowance is whole again.
#[derive(Default)]
pub struct Allowances(Recent<Subject, Timestamp>);

impl Allowances {
    pub fn forget(&mut self, is_gone: impl Fn(&str) -> bool) {
        self.0.retain(|(uid, _), _| !is_gone(uid));
    }

    /// Whether there was any left to spend.
    pub fn spend(&mut self, subject: Subject, now: Timestamp) -> bool {
        let whole_at = self.0.entry(subject, || now);
        let allowed = time::between(now, *whole_at) <= REFILL_INTERVAL * (BURST - 1);
        if allowed {
            *whole_at = time::after(now.max(*whole_at), REFILL_INTERVAL);
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_one_for_each_interval() {
        let mut allowances = Allowances::default();
        let mut granted = |severity, now| (0..100).filter(|_| allowances.spend(("a".into(), severity), now)).count();
        let (start, later) = (Timestamp::UNIX_EPOCH, time::after(Timestamp::UNIX_EPOCH, 2 * REFILL_INTERVAL));
        assert_eq!([granted("Normal", start), granted("Normal", later), granted("Warning", later)], [25, 2, 25]);
    }
}
