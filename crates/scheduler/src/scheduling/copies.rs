//! A twin takes its original's word that a pod fits nowhere: it may not show all that stood in the way.

use coracle_model::views::PodState;
use coracle_model::{Revision, Text};
use tokio::sync::mpsc::UnboundedReceiver;

use super::{News, Scheduler, Waiting};

impl Scheduler {
    /// Such a pod gets its next try when something changes that could help it. Call this before the first turn.
    /// Returns whether it has taken in the news, so that a turn is due.
    pub(super) fn set_copies_aside(&mut self, news: &mut UnboundedReceiver<News>, start: Revision) -> bool {
        let Some(imported) = self.context.cache.imported() else { return false };
        // The objects that there were at the start are no such changes.
        let mut changes = Vec::new();
        while let Ok(news) = news.try_recv() {
            match &news {
                News::Change(change) if change.object.revision <= start => self.hear(news),
                _ => changes.push(news),
            }
        }
        let is_judged = |it: &&Waiting| imported.rests(&it.object) && it.object.view::<PodState>().unschedulable;
        let (judged, others): (Vec<_>, Vec<_>) = self.waiting.values().partition(is_judged);
        judged.iter().for_each(|it| drop(self.lines.refuse(&it.pod, &Text::default())));
        others.iter().for_each(|it| self.lines.join(&it.pod, it.ticket));
        changes.into_iter().for_each(|change| self.hear(change));
        true
    }
}
