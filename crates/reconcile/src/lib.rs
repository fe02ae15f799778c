//! The work queue, the loop that every controller shares, and the event recorder.
