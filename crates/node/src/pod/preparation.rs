//! What must be in place before a container can start: its image and its configuration.

use coracle_model::Text;
use coracle_model::time;

use super::notes::{self, FailedPull};
use super::status::State;
use super::{image, references};
use crate::runtime::{Effects, Pull, Report, Task};
use crate::{Agent, Runtime};

pub const CREATING: &str = Report::CREATING;
pub const IMAGE_FAILURE: &str = "ErrImagePull";
pub const IMAGE_BACK_OFF: &str = "ImagePullBackOff";
/// How long a failed pull shows as such, before it shows as a back-off.
const FAILURE_SHOWN_SECONDS: i64 = 2;

/// The state that the container waits in, unless it may start.
pub fn obstacle(
    agent: &Agent,
    runtime: &dyn Runtime,
    task: &Task,
    failed: &mut Option<FailedPull>,
    effects: &mut Effects,
) -> Option<State> {
    image_obstacle(runtime, task, failed, effects).or_else(|| {
        let problem = references::environment_failure(agent, &task.object.key, task.container);
        let problem = problem.or_else(|| root_failure(task))?;
        effects.warning(task, "Failed", format!("Error: {problem}"));
        Some(State::waiting("CreateContainerConfigError", problem))
    })
}

fn image_obstacle(
    runtime: &dyn Runtime,
    task: &Task,
    failed: &mut Option<FailedPull>,
    effects: &mut Effects,
) -> Option<State> {
    let image = &task.container.image;
    let fail = |effects: &mut Effects, reason: &'static str, message: Text| {
        effects.warning(task, "Failed", format!("Error: {reason}"));
        Some(State::waiting(reason, message))
    };
    if !image::is_well_formed(image) {
        let cause = format!("couldn't parse image name {image:?}: invalid reference format");
        let message = format!("Failed to apply default image tag {image:?}: {cause}");
        effects.warning(task, "InspectFailed", &message);
        return fail(effects, "InvalidImageName", message.into());
    }
    let back_off = format!("Back-off pulling image {image:?}");
    let backing_off = |cause: &str| format!("{back_off}: {IMAGE_FAILURE}: {cause}");
    failed.take_if(|failed| failed.image != *image);
    if let Some(FailedPull { cause, at, failures, .. }) = failed {
        let shown_until = time::after_seconds(*at, FAILURE_SHOWN_SECONDS);
        let due = time::after_seconds(*at, notes::back_off(*failures).0);
        if task.now < shown_until {
            effects.wake_at(shown_until);
            return Some(State::waiting(IMAGE_FAILURE, cause.clone()));
        } else if task.now < due {
            effects.wake_at(due);
            effects.normal(task, "BackOff", &back_off);
            return fail(effects, IMAGE_BACK_OFF, backing_off(cause).into());
        }
    }
    match runtime.pull(task, effects) {
        Pull::Present => {
            *failed = None;
            None
        }
        Pull::UnderWay => Some(match failed {
            Some(failed) => State::waiting(IMAGE_BACK_OFF, backing_off(&failed.cause)),
            None => State::waiting(CREATING, ""),
        }),
        Pull::Forbidden => {
            let message = format!("Container image {image:?} is not present with pull policy of Never");
            effects.warning(task, "ErrImageNeverPull", &message);
            fail(effects, "ErrImageNeverPull", message.into())
        }
        Pull::Failed(cause) => {
            let failures = failed.as_ref().map_or(0, |failed| failed.failures) + 1;
            *failed = Some(FailedPull { image: image.clone(), cause: cause.clone(), at: task.now, failures });
            effects.wake_at(time::after_seconds(task.now, FAILURE_SHOWN_SECONDS));
            effects.warning(task, "Failed", format!("Failed to pull image {image:?}: {cause}"));
            fail(effects, IMAGE_FAILURE, cause)
        }
    }
}

fn root_failure(Task { object, pod, container, .. }: &Task) -> Option<String> {
    let (own, shared) = (&container.security_context, &pod.spec.security_context);
    let is_broken = own.run_as_non_root.or(shared.run_as_non_root)? && own.run_as_user.or(shared.run_as_user)? == 0;
    is_broken.then(|| {
        let pod = super::label(object);
        format!("container's runAsUser breaks non-root policy (pod: {pod:?}, container: {})", container.name)
    })
}
