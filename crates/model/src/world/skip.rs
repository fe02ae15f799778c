//! An advance of a real world, taken a timer at a time so that its caller can do other things in between.

use std::time::Duration;

use super::World;

/// Dropping it leaves the clock where it is. A world has one at a time.
#[must_use]
pub struct Skip<'a>(&'a World);

impl World {
    /// Sets out to add exactly `duration` to the offset.
    pub fn skip(&self, duration: Duration) -> Skip<'_> {
        self.clock.aim_ahead(duration);
        Skip(self)
    }

    /// What is left of the skip that is under way, if any.
    pub fn time_to_skip(&self) -> Duration {
        self.clock.way_to_go()
    }
}

impl Skip<'_> {
    /// Settles, and jumps to the next timer or to the end. False once there was nothing left to skip.
    /// Safe to cancel. Call it from outside the world's tasks.
    pub async fn step(&self) -> bool {
        let Self(world) = self;
        world.settle().await;
        let left = world.time_to_skip();
        world.clock.jump(left.min(world.clock.until_first_timer()));
        !left.is_zero()
    }
}

impl Drop for Skip<'_> {
    fn drop(&mut self) {
        self.0.clock.aim_ahead(Duration::ZERO);
    }
}
