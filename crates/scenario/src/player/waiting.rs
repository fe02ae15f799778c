//! Lets time pass, hears each write on the way, and stops when something has come about.

use std::time::Duration;

use coracle_model::Resource;
use coracle_model::time::{self, Timestamp};
use coracle_report::duration;

use super::{Defeat, Outcome, Player};
use crate::claim::{Claim, Need, Reading};
use crate::plan::Expected;
use crate::stage::{Heard, Stage};

const WRITES_AT_ONCE: u64 = 200_000;
const CLUSTER_TIME: Duration = Duration::from_secs(720 * 3600);
/// Metrics and diagnoses also change with time alone.
const LONGEST_READING_GAP: Duration = Duration::from_secs(10);

pub fn unproven(blind_spot: &str) -> String {
    format!("{blind_spot}\nIts absence shows nothing. If that is meant, add `allowUnknown: true`")
}

impl<S: Stage> Player<'_, S> {
    pub(super) fn deadline(&self, timeout: Duration) -> Timestamp {
        time::after(self.stage.world().now(), timeout)
    }

    pub(super) fn has_come(&self, deadline: Timestamp) -> bool {
        self.stage.world().now() >= deadline
    }

    pub(super) async fn sleep(&mut self, duration: Duration) -> Outcome {
        let deadline = self.deadline(duration);
        while !self.has_come(deadline) {
            self.next(deadline, None).await?;
        }
        Ok(())
    }

    /// Waits until all hold at once, and none by default.
    pub(super) async fn expect(&mut self, expectations: Vec<Expected>, timeout: Duration) -> Outcome<Vec<Expected>> {
        self.await_all(expectations, timeout, true).await
    }

    /// Waits until all hold at once. What they are about may be still to come.
    pub(super) async fn reach(&mut self, expectations: Vec<Expected>, timeout: Duration) -> Outcome<Vec<Expected>> {
        self.await_all(expectations, timeout, false).await
    }

    async fn await_all(
        &mut self,
        expectations: Vec<Expected>,
        timeout: Duration,
        needs_proof: bool,
    ) -> Outcome<Vec<Expected>> {
        self.awaited = expectations;
        self.awaited.iter_mut().for_each(|it| it.claim.begin(&self.record));
        let deadline = self.deadline(timeout);
        let mut last_reading = self.read().await?;
        while !self.awaited.iter().all(|it| it.claim.holds()) || needs_proof && self.blind_spot().is_some() {
            if self.has_come(deadline) {
                let when = if timeout.is_zero() { "now".to_owned() } else { format!("within {}", duration(timeout)) };
                return Err(self.disappointment(&when));
            }
            self.look_again(deadline, &mut last_reading).await?;
        }
        Ok(std::mem::take(&mut self.awaited))
    }

    pub(super) async fn hold(&mut self, expectations: Vec<Expected>, timeout: Duration, lasting: Duration) -> Outcome {
        self.awaited = self.reach(expectations, timeout).await?;
        self.held_since = Some(self.elapsed());
        let (deadline, mut last_reading) = (self.deadline(lasting), self.stage.world().now());
        while !self.has_come(deadline) {
            self.look_again(deadline, &mut last_reading).await?;
            self.check_held(self.elapsed())?;
        }
        if self.blind_spot().is_some() {
            return Err(self.disappointment(&format!("for {}", duration(lasting))));
        }
        (self.awaited, self.held_since) = (Vec::new(), None);
        Ok(())
    }

    /// Waits until a claim that is no expectation of the user's holds.
    pub(super) async fn find(&mut self, claim: &mut impl Claim, deadline: Timestamp) -> Outcome<bool> {
        claim.begin(&self.record);
        while !claim.holds() && !self.has_come(deadline) {
            self.next(deadline, Some(claim)).await?;
        }
        Ok(claim.holds())
    }

    fn blind_spot(&self) -> Option<(&Expected, String)> {
        self.awaited.iter().find_map(|it| Some((it, it.claim.blind_spot(&self.record)?)))
    }

    fn disappointment(&self, when: &str) -> Defeat {
        match (self.awaited.iter().find(|it| !it.claim.holds()), self.blind_spot()) {
            (Some(unmet), _) => Defeat::new(format!("{when}: {}", unmet.text), unmet.claim.sight(&self.record)),
            (None, Some((expected, spot))) => Defeat::new(format!("{when}: {}", expected.text), unproven(&spot)),
            (None, None) => Defeat::default(),
        }
    }

    fn check_held(&self, at: Duration) -> Outcome {
        match self.held_since {
            Some(since) if !self.awaited.iter().all(|it| it.claim.holds()) => {
                let lasted = duration(at.saturating_sub(since));
                Err(self.disappointment(&format!("for longer than {lasted}")))
            }
            _ => Ok(()),
        }
    }

    /// Goes on to the next write, or to when a reading is due, and takes that.
    async fn look_again(&mut self, deadline: Timestamp, last_reading: &mut Timestamp) -> Outcome {
        if self.awaited.iter().all(|it| it.terms.need == Need::Record) {
            return self.next(deadline, None).await;
        }
        let last = *last_reading;
        let due =
            |is_stirred| time::after(last, if is_stirred { S::READING_GAP } else { LONGEST_READING_GAP }).min(deadline);
        self.next(due(self.is_stirred), None).await?;
        if self.has_come(due(self.is_stirred)) {
            *last_reading = self.read().await?;
        }
        Ok(())
    }

    /// Gives each awaited claim what it needs beyond the record. Returns the time.
    async fn read(&mut self) -> Outcome<Timestamp> {
        self.is_stirred = false;
        for need in [Need::Metrics, Need::Validation, Need::Everything] {
            if self.awaited.iter().any(|it| it.terms.need == need) {
                let reading = match need {
                    Need::Metrics => Reading::Metrics(self.stage.metrics().await?),
                    _ => Reading::Snapshot(Box::new(self.stage.snapshot(need, &self.record).await?)),
                };
                let needy = self.awaited.iter_mut().filter(|it| it.terms.need == need);
                needy.for_each(|it| it.claim.read(&reading, &self.record));
            }
        }
        Ok(self.stage.world().now())
    }

    /// Lets time pass until there is a write, or until `deadline`, and hears all the writes of that instant.
    pub(super) async fn next(&mut self, deadline: Timestamp, mut also: Option<&mut dyn Claim>) -> Outcome {
        let limit = self.script.limits.cluster_time.map_or(CLUSTER_TIME, |it| it.0);
        let (stage, left) = (self.stage, limit.saturating_sub(self.elapsed()));
        if left.is_zero() {
            let expected = format!("an end within {} in the cluster (limits.clusterTime)", duration(limit));
            return Err(Defeat::new(expected, "the step is still waiting".to_owned()));
        }
        tokio::select! {
            biased;
            Some(heard) = self.writes.recv() => self.hear(&heard, &mut also)?,
            () = stage.pass(time::between(stage.world().now(), deadline).min(left)) => {}
        }
        self.settle_with(also).await
    }

    pub(super) async fn settle(&mut self) -> Outcome {
        self.settle_with(None).await
    }

    /// Writes are heard as they come, because a cluster that never settles must hit the limit.
    async fn settle_with(&mut self, mut also: Option<&mut dyn Claim>) -> Outcome {
        let stage = self.stage;
        loop {
            tokio::select! {
                biased;
                Some(heard) = self.writes.recv() => self.hear(&heard, &mut also)?,
                () = stage.settle() => return Ok(()),
            }
        }
    }

    fn hear(&mut self, Heard { at, change, is_old }: &Heard, also: &mut Option<&mut dyn Claim>) -> Outcome {
        let (elapsed, object) = (time::between(self.start, *at), &change.object);
        if let Some(trace) = self.trace.as_mut().filter(|_| !is_old) {
            trace.write(elapsed, change, self.record.object(&object.key).is_none());
        }
        self.record.absorb(elapsed, change, *is_old);
        self.is_stirred |= object.key.resource != Resource::LEASES;
        also.iter_mut().for_each(|claim| claim.hear(change, &self.record));
        let invariants = self.invariants.iter_mut().map(|invariant| &mut invariant.expected);
        invariants.chain(&mut self.awaited).for_each(|it| it.claim.hear(change, &self.record));

        let write = || {
            let verb = if change.deleted { "deletion of" } else { "write to" };
            format!("at {}, after a {verb} {} {}", duration(elapsed), object.kind, object.key)
        };
        let dated = |defeat: Defeat| Defeat { seen: format!("{}:\n{}", write(), defeat.seen), ..defeat };
        if let Some(broken) = self.invariants.iter().find(|it| !it.expected.claim.holds()) {
            return Err(dated(Defeat::new(broken.to_string(), broken.expected.claim.sight(&self.record))));
        }
        self.check_held(elapsed).map_err(dated)?;
        self.burst = (*at, if self.burst.0 == *at { self.burst.1 + 1 } else { 1 });
        let limit = self.script.limits.writes_at_once.unwrap_or(WRITES_AT_ONCE);
        if self.burst.1 > limit {
            let expected = format!("that the cluster comes to rest within {limit} writes (limits.writesAtOnce)");
            return Err(Defeat::new(expected, format!("it still writes {}", write())));
        }
        Ok(())
    }
}
